export type Step = readonly [name: string, action: () => Promise<unknown>];

/** Prints a line once the action has ended. Its error then names the step. */
export async function step<T>(name: string, action: () => Promise<T>): Promise<T> {
  const startedAt = performance.now();
  try {
    const result = await action();
    console.log(`${name} ... ok (${Math.round((performance.now() - startedAt) / 1000)} s)`);
    return result;
  } catch (cause) {
    console.log(`${name} ... failed`);
    throw new Error(`${name}: ${(cause as Error).message}`, { cause });
  }
}

/** Runs `width` steps at a time. After a failure no step starts, and the running ones end and stop their servers. */
export async function sideBySide(width: number, steps: readonly Step[]): Promise<void> {
  const waiting = [...steps];
  const failures: string[] = [];
  const runLane = async (): Promise<void> => {
    for (let next; failures.length === 0 && (next = waiting.shift());)
      await step(...next).catch((error: Error) => failures.push(error.message));
  };
  await Promise.all(Array.from({ length: width }, runLane));
  if (failures.length > 0) throw new Error(failures.join('\n\n'));
}
