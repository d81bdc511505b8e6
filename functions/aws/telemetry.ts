import { Logger } from "@aws-lambda-powertools/logger";
import { Metrics, MetricUnit } from "@aws-lambda-powertools/metrics";
import type { Services } from "../services.ts";
import { metricNamespace, metricService } from "./environment.ts";

/** Writes JSON logs, and metrics in CloudWatch's embedded format, which need no API call. */
export function telemetry(stack: string): Pick<Services, "log" | "metrics"> {
  const logger = new Logger({ serviceName: metricService });
  const emitter = new Metrics({ namespace: metricNamespace(stack), serviceName: metricService, singleMetric: true });
  const metrics: Services["metrics"] = {
    record: (name, value) => void emitter.addMetric(name, MetricUnit.Count, value),
  };
  return {
    metrics,
    log: {
      warn: (message, fields) => logger.warn(message, fields),
      error(message, fields) {
        logger.error(message, fields);
        // The functions catch most failures in order to try again, so Lambda's own error count misses them.
        metrics.record("Errors", 1);
      },
    },
  };
}
