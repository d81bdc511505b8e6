name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # The compatibility tests build the last release from git history.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      # As root, for rootful podman and a network namespace.
      - run: sudo env "PATH=$PATH" npm run test:all

  localstack:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 30
    env:
      LOCALSTACK_AUTH_TOKEN: ${{ secrets.LOCALSTACK_AUTH_TOKEN }}
      AWS_ENDPOINT_URL: http://localhost:4566
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Start LocalStack, if there is a token for it
        if: env.LOCALSTACK_AUTH_TOKEN != ''
        run: |
          docker run --detach --env LOCALSTACK_AUTH_TOKEN --env DISABLE_EVENTS=1 --env LOCALSTACK_HOST=localhost:4566 \
            --publish 127.0.0.1:4566:4566 --publish 127.0.0.1:443:443 --publish 127.0.0.1:4510-4559:4510-4559 \
            --volume /var/run/docker.sock:/var/run/docker.sock localstack/localstack-pro
          curl --silent --fail --retry 60 --retry-delay 2 --retry-all-errors "$AWS_ENDPOINT_URL/_localstack/health"
      - if: env.LOCALSTACK_AUTH_TOKEN != ''
        run: sudo env "PATH=$PATH" "AWS_ENDPOINT_URL=$AWS_ENDPOINT_URL" npm run test:localstack
