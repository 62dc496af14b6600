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

export const BYTE_UNITS = { GB: 1e9, MB: 1e6, kB: 1e3, B: 1 };

export function formatBytes(bytes: number): string {
  const [unit, size] = Object.entries(BYTE_UNITS).find(([, each]) => bytes >= each) ?? ['B', 1];
  return `${formatCount(Number((bytes / size).toFixed(1)))} ${unit}`;
}

/** An enrolment key's use of each of its quotas, such as "12 of 250,000". */
export function formatQuotas(key: {
  maxAgents: number;
  maxBytes: number;
  used: Record<'agents' | 'bytes', number>;
}): Record<keyof typeof key.used, string> {
  return {
    agents: `${formatCount(key.used.agents)} of ${formatCount(key.maxAgents)}`,
    bytes: `${formatBytes(key.used.bytes)} of ${formatBytes(key.maxBytes)}`,
  };
}

/** One line for each kind that has any, such as `failure: "Fatal", "Error"`. */
export function formatKeywords({
  otherwise,
  ...kinds
}: Record<'failure' | 'success' | 'start', string[]> & { otherwise: string }): string[] {
  const lines = Object.entries(kinds)
    .filter(([, keywords]) => keywords.length > 0)
    .map(([kind, keywords]) => `${kind}: ${keywords.map((keyword) => `"${keyword}"`).join(', ')}`);
  return [...lines, `otherwise: ${otherwise}`];
}
