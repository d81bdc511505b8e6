import { setFlagsFromString } from "node:v8";

// An agent waits far more than it computes, and a gateway has little memory. These only steer the garbage collector and
// the compilers, so they can be set from within, however the agent was started. They save some 30 MB.
setFlagsFromString("--optimize-for-size --semi-space-growth-factor=1 --no-opt --no-sparkplug");
