import { failuresIn, NAME, namesIn } from './reading.js';

/** What a reader takes from a message about outages that ended before they could be told. */
export interface CatchUp {
  outages: number;
  /** Each subject that it names, once for each kind of trouble. */
  entries: { name: string; reason: string; details: string[] }[];
  inTitle: string[];
  downAgain: string[];
  removed: string[];
  /** It names only some of them. */
  isCut: boolean;
}

const REASONS: Record<string, string> = {
  'was down': 'silence',
  'was late with its first report': 'never_seen',
  'missed its run': 'missed_run',
  'ran for too long': 'overrun',
  failed: 'failure',
  'was below its minimum': 'pool_below_minimum',
};
const LONE = new RegExp(`^Already over: (${NAME}) (${Object.keys(REASONS).join('|')})(?: (\\d+) times)?$`);
const SEVERAL = /^Already over: (\d+) outages of /;

/** Undefined if the title has no form that a reader knows. */
export function readCatchUp(title: string, lines: string[]): CatchUp | undefined {
  const [lone, several] = [LONE.exec(title), SEVERAL.exec(title)];
  if (!lone && !several) return undefined;
  const entries: CatchUp['entries'] = [];
  const add = (name: string, reason: string, details: string[] = []) => {
    const known = entries.find((entry) => entry.name === name && entry.reason === reason);
    if (known) known.details.push(...details);
    else entries.push({ name, reason, details });
  };
  if (lone) add(lone[1], REASONS[lone[2]]);
  for (const line of lines) {
    const [head, ...rest] = line.split(': ');
    const [tail, reason] = [rest.join(': '), REASONS[head.toLowerCase()]];
    if (reason) for (const name of namesIn(tail)) add(name, reason);
    if (head.endsWith(' failed')) for (const name of namesIn(head)) add(name, 'failure', failuresIn(tail));
  }
  const listed = (heading: string) => namesIn(lines.find((line) => line.startsWith(`${heading}: `)) ?? '');
  return {
    outages: Number(lone?.[3] ?? several?.[1] ?? 1),
    entries,
    inTitle: namesIn(title),
    downAgain: listed('Down again'),
    removed: listed('Removed'),
    isCut: lines.some((line) => / and \d+ more|^Still to be named/.test(line)),
  };
}
