export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}

export function labelPairs(labels: Record<string, string> = {}): string[] {
  return Object.entries(labels).map((entry) => entry.join('='));
}

export function formatLabels(labels: Record<string, string>): string {
  return labelPairs(labels).join(' ');
}
