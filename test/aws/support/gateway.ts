import { createHash, createHmac } from "node:crypto";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { listen } from "../../../local/network/listen.ts";
import { makeAuthority, makeServerCredential } from "../../../local/pki/authority.ts";
import { allows } from "./iam.ts";
import { account, ofType, region, resolve } from "./template.ts";

export const secretKey = "the-secret-key";

const hash = (data) => createHash("sha256").update(data).digest("hex");
const hmac = (key, data) => createHmac("sha256", key).update(data).digest();

/** Signature Version 4, from its specification. Gives the access key id if the signature is right. */
function signer({ method, url, headers }, body) {
  const [, id, date, names, signature] =
    /Credential=([^/]+)\/(\d+)\/.*SignedHeaders=([^,]+), Signature=(\w+)/.exec(headers.authorization ?? "") ?? [];
  if (!id) return undefined;
  const signed = names.split(";").map((name) => `${name}:${headers[name]}\n`);
  const canonical = [method, url, "", signed.join(""), names, hash(body)].join("\n");
  const scope = [date, region, "execute-api", "aws4_request"];
  const toSign = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope.join("/"), hash(canonical)].join("\n");
  return hmac(scope.reduce(hmac, `AWS4${secretKey}`), toSign).toString("hex") === signature ? id : undefined;
}

/** The template's HTTP API. An access key id is the name of a managed policy, such as `Viewer`. */
export async function startGateway(invoke) {
  const authority = await makeAuthority();
  const apiId = ofType("ApiGatewayV2::Api")[0].id;
  const policyOf = (name) =>
    resolve(
      ofType("IAM::ManagedPolicy").find(({ id }) => id.includes(name))?.Properties.PolicyDocument.Statement ?? [],
    );

  async function answer(request) {
    const { method, url, headers } = request;
    const body = await text(request);
    const refuse = (statusCode, message) => ({ statusCode, body: JSON.stringify({ message }) });
    const route = ofType("ApiGatewayV2::Route").find(
      ({ Properties }) => Properties.RouteKey === `${method} ${url}`,
    )?.Properties;
    if (!route) return refuse(404, "Not Found");
    const requestContext = { domainName: headers.host, http: { method, path: url } };
    if (route.AuthorizationType === "AWS_IAM") {
      const caller = signer(request, body);
      if (headers["x-amz-security-token"] === "expired")
        return refuse(403, "The security token included in the request is expired");
      const resource = `arn:aws:execute-api:${region}:${account}:${apiId}/$default/${method}${url}`;
      if (!caller || !allows(policyOf(caller), "execute-api:Invoke", resource)) return refuse(403, "Forbidden");
      requestContext.authorizer = { iam: { userArn: `arn:aws:iam::${account}:user/${caller}` } };
    }
    const integration = ofType("ApiGatewayV2::Integration").find(
      ({ id }) => resolve(route.Target) === `integrations/${id}`,
    );
    const event = {
      version: "2.0",
      routeKey: route.RouteKey,
      rawPath: url,
      rawQueryString: "",
      headers,
      body,
      isBase64Encoded: false,
      requestContext,
    };
    return invoke(resolve(integration.Properties.IntegrationUri), event).catch(() =>
      refuse(500, "Internal Server Error"),
    );
  }

  const https = createServer(await makeServerCredential(authority, "127.0.0.1"), async (request, response) => {
    const { statusCode, body } = await answer(request);
    response.writeHead(statusCode).end(body);
  });
  const { server, port } = await listen(0);
  server.on("connection", (socket) => https.emit("connection", socket));
  return { url: `https://127.0.0.1:${port}`, ca: authority.cert, close: () => server.close() };
}
