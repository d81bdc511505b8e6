import { expect, test } from "vitest";
import { bindMachine, isClone } from "../../core/status/clone-detection.ts";

test.each([
  ["a disk that was moved", "a@0 b@1 b@2", "b", []],
  ["a disk that was moved back a day later", "a@0 b@1 a@1500", "a", []],
  ["a clone", "a@0 b@1 a@1 b@1 a@1", "a", ["b"]],
  ["two clones", "a@0 b@1 c@1 a@1 b@1 c@1 a@1", "a", ["b", "c"]],
  ["a clone that tries again", "a@0 b@1 a@1 b@2 a@2 b@62", "a", ["b"]],
  ["a clone that has outlived the first", "a@0 b@1 a@1 b@2 b@62", "b", []],
])("%s", (_, connects, machine, clones) => {
  const machineBinding = connects
    .split(" ")
    .map((connect) => connect.split("@"))
    .reduce((before, [name, minute]) => bindMachine(before, name, minute * 60_000), undefined);
  expect([machineBinding.machine, ["a", "b", "c"].filter((name) => isClone(machineBinding, name))]).toEqual([
    machine,
    clones,
  ]);
});
