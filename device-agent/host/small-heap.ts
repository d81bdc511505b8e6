import { setFlagsFromString } from "node:v8";

// The agent is mostly idle and a gateway has little memory, so these flags trade speed for about 30 MB. They affect
// only the garbage collector and the compilers, so they can be set after startup, however the agent was launched.
setFlagsFromString("--optimize-for-size --semi-space-growth-factor=1 --no-opt --no-sparkplug");
