import type { IHttpApi } from "aws-cdk-lib/aws-apigatewayv2";
import { ManagedPolicy, PolicyStatement } from "aws-cdk-lib/aws-iam";
import { Stack } from "aws-cdk-lib/core";
import { Construct } from "constructs";
import { acknowledge } from "./acknowledge.ts";
import { kept } from "./storage.ts";

/** Policies to attach to people's roles. */
export class Access extends Construct {
  readonly viewer: ManagedPolicy;
  readonly operator: ManagedPolicy;

  constructor(scope: Construct, id: string, http: IHttpApi) {
    super(scope, id);
    const policy = (name: string, description: string, path: string): ManagedPolicy => {
      const stack = Stack.of(this);
      const routes = stack.formatArn({
        service: "execute-api",
        resource: http.apiId,
        resourceName: `$default/POST${path}`,
      });
      const statements = [
        new PolicyStatement({ actions: ["execute-api:Invoke"], resources: [routes] }),
        new PolicyStatement({ actions: ["cloudformation:DescribeStacks"], resources: [stack.stackId] }),
      ];
      const managed = new ManagedPolicy(this, name, { description, statements });
      // IAM refuses to delete a policy that is attached to a role, which would make `cdk destroy` fail half-way.
      managed.applyRemovalPolicy(kept);
      return managed;
    };
    this.viewer = policy("Viewer", "Look at a Drover fleet, and plan changes", "/v1/query/*");
    this.operator = policy("Operator", "Look at and change a Drover fleet", "/v1/*");
    acknowledge(
      this,
      "IAM5",
      "The wildcard is over this API's routes, which are sorted by path into reading and changing",
    );
  }
}
