/** What a message says of one subject. `down` stands for any trouble, and the reasons for their own. */
export interface Mention {
  name: string;
  says: string;
  /** What it is said to have reported, which may be several failures. */
  detail?: string;
}

/** What a reader takes from a message. */
export interface Reading {
  form: 'lone' | 'holder' | 'group' | 'progress' | 'end';
  isReminder: boolean;
  /** It says that the ping which would have cleared the trouble may have been lost. */
  isUnconfirmed: boolean;
  /** It says how long the outage lasted, as only a thread's last message does. */
  isLast: boolean;
  /** It admits that the trouble was over before it could be sent. */
  isLate: boolean;
  mentions: Mention[];
  /** How many subjects the title speaks of, and what it says of them. */
  count?: { total: number; says: string; noun: string; back?: number; fleet?: number };
  /** The labels that they are all said to have. */
  shared: Record<string, string>;
  /** Labels that are said to be healthy. */
  healthy: Record<string, string>[];
  /** It names only some of them. */
  isCut: boolean;
}

/** Mentions that give context, and do not make their subject part of the thread. */
export const ASIDES = ['earlier', 'silent parent', 'pool figures'];

const STATES: Record<string, string> = {
  'is down': 'silence',
  'are down': 'down',
  'is still down': 'down',
  'are still down': 'down',
  'has never reported': 'never_seen',
  'have never reported': 'never_seen',
  'missed its run': 'missed_run',
  'missed their runs': 'missed_run',
  'is running for too long': 'overrun',
  'are running for too long': 'overrun',
  failed: 'failure',
  'is below its minimum': 'pool_below_minimum',
  'are below their minimum': 'pool_below_minimum',
  'are back or removed': 'over',
  'meets its minimum again': 'back',
  'is back': 'back',
  'came back': 'back',
  'are back': 'back',
  'was removed': 'removed',
  'were removed': 'removed',
};
const STATE = `(${Object.keys(STATES).join('|')})`;
export const NAME = '(?:Pool [a-z]+|[a-z]+-[\\w-]+)';
const LONE = new RegExp(`^(${NAME}) ${STATE}(?:, with (\\d+) (agent|job)s? (?:behind it|silent))?`);
const GROUP = new RegExp(`^(?:All )?(\\d+) (agent|job|pool)s ${STATE}`);
const SILENT = /^(\d+) of (\d+) agents silent since/;
const PROGRESS = /^(\d+) of (\d+) (agent|job|pool)s (is back|are back|came back|was removed|were removed)/;
const LISTS: Record<string, string> = {
  Down: 'down',
  Silent: 'down',
  'Down again': 'earlier',
  'Behind it': 'down',
  'Down since earlier': 'earlier',
  'Newly confirmed': 'confirmed',
  'Still missing': 'missing',
  Removed: 'removed',
  Back: 'back',
  'Back, but not yet stable': 'back',
};

export function namesIn(text: string): string[] {
  return text.match(new RegExp(NAME, 'g')) ?? [];
}

function readTitle(title: string, lines: string[]): Pick<Reading, 'form' | 'mentions' | 'count'> | undefined {
  const isEnd = (says: string) => ['back', 'removed', 'over'].includes(says);
  let match = LONE.exec(title);
  if (match) {
    const says = STATES[match[2]];
    const detail =
      says === 'failure' ? (lines.find((line) => line.startsWith('Exit code')) ?? '') : undefined;
    const mentions = [{ name: match[1], says, detail }];
    if (match[3])
      return { form: 'holder', mentions, count: { total: Number(match[3]), says: 'down', noun: 'agent' } };
    return { form: isEnd(says) ? 'end' : 'lone', mentions };
  }
  if (title.startsWith('Not yet stable: '))
    return { form: 'progress', mentions: namesIn(title).map((name) => ({ name, says: 'back' })) };
  if ((match = SILENT.exec(title))) {
    const count = { total: Number(match[1]), says: 'silence', noun: 'agent', fleet: Number(match[2]) };
    return { form: 'group', mentions: [], count };
  }
  if ((match = PROGRESS.exec(title))) {
    const count = {
      total: Number(match[2]),
      says: 'down',
      noun: match[3],
      back: STATES[match[4]] === 'back' ? Number(match[1]) : 0,
    };
    return { form: 'progress', mentions: [], count };
  }
  if (!(match = GROUP.exec(title))) return undefined;
  const count = { total: Number(match[1]), says: STATES[match[3]], noun: match[2] };
  return { form: isEnd(count.says) ? 'end' : 'group', mentions: [], count };
}

function readLine(line: string): Mention[] {
  const [head, ...rest] = line.split(': ');
  const tail = rest.join(': ');
  const each = (text: string, says: string, detail?: string) =>
    namesIn(text).map((name) => ({ name, says, detail }));
  if (LISTS[head]) return each(tail, LISTS[head]);
  if (head === 'Pools')
    return [...tail.matchAll(/([a-z]+) \d+ of \d+/g)].map(([, name]) => ({
      name: `Pool ${name}`,
      says: 'pool figures',
    }));
  if (/^The parent .* is silent too/.test(line)) return each(line, 'silent parent');
  const group = GROUP.exec(head);
  if (group) return each(tail, STATES[group[3]]);
  if (head.endsWith(' failed'))
    return each(head, head.startsWith('Before that') ? 'earlier failure' : 'failure', tail);
  const [, name, state] = LONE.exec(line) ?? [];
  return name ? [{ name, says: STATES[state] }] : [];
}

/** Undefined if the title has no form that a reader knows. */
export function read(fullTitle: string, lines: string[]): Reading | undefined {
  const title = fullTitle.replace(/^(Unconfirmed: )?(Reminder: )?/, '');
  const head = readTitle(title, lines);
  if (!head) return undefined;
  const pairs = /, all ((?:\w+=\w+ ?)+)/.exec(title)?.[1].trim().split(' ') ?? [];
  const [, label, values] = /; (\w+?)s? ([\w, ]+?) (?:is|are) healthy/.exec(title) ?? [];
  return {
    ...head,
    mentions: [...head.mentions, ...lines.flatMap(readLine)],
    isReminder: fullTitle.includes('Reminder: '),
    isUnconfirmed: fullTitle.startsWith('Unconfirmed: '),
    isLast: lines.some((line) => line.startsWith('The outage lasted')),
    isLate: lines.some((line) => line.includes('already')),
    shared: Object.fromEntries(pairs.map((pair) => pair.split('='))),
    healthy: values?.split(/, | and /).map((value) => ({ [label]: value })) ?? [],
    isCut: lines.some((line) => / and \d+ more/.test(line)),
  };
}

/** Each failure that a mention's detail tells of. */
export function failuresIn(detail: string | undefined) {
  return detail?.split(' Then: ') ?? [];
}
