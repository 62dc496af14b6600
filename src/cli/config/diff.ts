import type { ApplyResult } from '#api';

type Change = ApplyResult['changes'][number];

const MARKS = { create: '+', update: '~', delete: '-' };

function valueOf(value: unknown): string {
  if (value === undefined) return '(not set)';
  return typeof value === 'string' && /^[ -~]+$/.test(value) ? value : JSON.stringify(value);
}

function linesOf({ action, kind, name, fields }: Change): string[] {
  const details =
    action === 'create'
      ? fields.filter(({ to }) => to !== name).map(({ field, to }) => `${field}: ${valueOf(to)}`)
      : fields.map(({ field, from, to }) => `${field}: ${valueOf(from)} -> ${valueOf(to)}`);
  return [`${MARKS[action]} ${kind} ${name}`, ...details.map((detail) => `    ${detail}`)];
}

function secretsOf({ kind, name, token, pingUrl, secret }: Change): string[] {
  if (token) return [`  agent ${name}: token ${token}, ping URL ${pingUrl}`];
  return secret ? [`  ${kind} ${name}: signing secret ${secret}`] : [];
}

export function describeResult({ dryRun, changes }: ApplyResult): string {
  if (changes.length === 0) return 'Nothing to change.';
  const count = (action: Change['action']): number =>
    changes.filter((change) => change.action === action).length;
  const summary = dryRun
    ? `Would add ${count('create')}, change ${count('update')} and remove ${count('delete')}. Nothing was applied.`
    : `Added ${count('create')}, changed ${count('update')} and removed ${count('delete')}.`;
  const secrets = changes.flatMap(secretsOf);
  const shownOnce = secrets.length > 0 ? ['', 'These are shown only once:', ...secrets] : [];
  return [...changes.map((change) => linesOf(change).join('\n')), '', summary, ...shownOnce].join('\n');
}
