import { expect, test } from "vitest";
import { parseEcrRegion } from "../../core/documents/workload/secrets.ts";
import { decodeToken, encodeToken } from "../../core/protocol/enrollment.ts";
import { isSafeEndpoint } from "../../core/util/endpoint.ts";
import { folderWith } from "../cli/files.ts";
import { runProgram } from "../support/cli.ts";

test.each([
  ["https://api.example.com", true],
  ["http://127.0.0.1:4566", true],
  ["http://[::1]:4566", true],
  ["http://localhost", true],
  ["http://abc.execute-api.localhost:4566", true],
  ["http://api.example.com", false],
  ["http://192.0.2.1", false],
  ["http://127.0.0.1.example.com", false],
  ["http://localhost.example.com", false],
  ["http://notlocalhost", false],
  ["http://localhost@example.com", false],
  ["ftp://127.0.0.1", false],
  ["127.0.0.1", false],
])("%s is safe: %s", (url, expected) => {
  expect(isSafeEndpoint(url)).toBe(expected);
});

test("a token keeps its port, and one for plain HTTP off this machine is refused", () => {
  const url = "http://abc.execute-api.localhost:4566";
  expect(decodeToken(encodeToken({ url, secret: "s" })).url).toBe(url);
  expect(() => decodeToken(encodeToken({ url: "http://api.invalid", secret: "s" }))).toThrow("only for loopback");
});

test("the CLI refuses a context for plain HTTP off this machine", async () => {
  const context = { format: 1, kind: "local", url: "http://api.invalid", ca: "", token: "t" };
  const folder = folderWith({ "context.json": JSON.stringify(context) });
  expect(await runProgram("drover", ["get", "devices", "--context", `${folder}/context.json`])).toMatchObject({
    exitCode: 5,
    stderr: expect.stringContaining("only for loopback"),
  });
});

test.each([
  ["123456789012.dkr.ecr.eu-west-1.amazonaws.com", "eu-west-1"],
  ["123456789012.dkr.ecr-fips.us-east-1.amazonaws.com", "us-east-1"],
  ["123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn", "cn-north-1"],
  ["123456789012.dkr-ecr.eu-west-1.on.aws", "eu-west-1"],
  ["123456789012.dkr-ecr-fips.us-east-1.on.aws", "us-east-1"],
  ["123456789012.dkr.ecr.eu-west-1.amazonaws.com.example.com", undefined],
  ["public.ecr.aws", undefined],
])("the ECR region of %s is %s", (host, region) => {
  expect(parseEcrRegion(host)).toBe(region);
});
