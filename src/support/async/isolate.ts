/**
 * Runs the items together and, if that fails, one by one, so that a bad item holds up no other.
 * `run` must be all or nothing.
 */
export async function isolateFailures<Item, Result>(
  items: Item[],
  run: (items: Item[]) => Promise<Result[]>,
  onFailure: (item: Item, error: unknown) => Promise<void> | void,
): Promise<Result[]> {
  const [first] = items;
  if (first === undefined) return [];
  try {
    return await run(items);
  } catch (error) {
    if (items.length === 1) {
      await onFailure(first, error);
      return [];
    }
  }
  const results: Result[] = [];
  for (const item of items) results.push(...(await isolateFailures([item], run, onFailure)));
  return results;
}
