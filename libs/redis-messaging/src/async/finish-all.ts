/** Rejects with the first error, but only once all have settled. */
export async function finishAll(work: readonly Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(work);
  await Promise.all(work);
}
