/**
 * Runs the items together and, if that fails, each half in the same way. So a bad item holds up no other, and a passing
 * error costs two more runs rather than one for each item. `run` must be all or nothing.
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
  const half = Math.ceil(items.length / 2);
  return [
    ...(await isolateFailures(items.slice(0, half), run, onFailure)),
    ...(await isolateFailures(items.slice(half), run, onFailure)),
  ];
}
