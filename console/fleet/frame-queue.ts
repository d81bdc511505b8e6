const waiting = new Set<() => void>();
let isScheduled = false;

function next(): void {
  const [task] = waiting;
  isScheduled = task !== undefined;
  if (!task) return;
  waiting.delete(task);
  task();
  requestAnimationFrame(() => setTimeout(next));
}

/**
 * Queues a task to run in a frame of its own, so that key presses are handled in between. Returns a cancel function.
 */
export function scheduleInFrame(task: () => void): () => void {
  waiting.add(task);
  if (!isScheduled) requestAnimationFrame(() => setTimeout(next));
  isScheduled = true;
  return () => waiting.delete(task);
}
