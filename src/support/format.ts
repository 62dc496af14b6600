/** Sends a ping. The retry delay is fixed, or curl would go on waiting long after a server's restart. */
export const CURL = 'curl -fsS -m 10 --retry 200 --retry-delay 5 --retry-all-errors';

export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}

export function labelPairs(labels: Record<string, string> = {}): string[] {
  return Object.entries(labels).map((entry) => entry.join('='));
}

export function formatLabels(labels: Record<string, string>): string {
  return labelPairs(labels).join(' ');
}
