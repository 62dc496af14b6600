import { unescape } from 'node:querystring';
import type { Command } from 'commander';
import type { ConnectOptions } from '../../client/index.js';
import { type Settings, settingsOf } from '../../client/options.js';
import { messageOf } from '../../support/errors.js';
import { DAY, MINUTE, toMs } from '../../support/time.js';
import { settingText } from '../environment.js';
import { collectPair, type Pairs, parseSeconds } from '../options.js';
import { warn } from '../output.js';
import { type Ending, endAs, runChild } from '../run/child.js';

interface RunOptions {
  pingUrl?: string;
  url?: string;
  token?: string;
  key?: string;
  id?: string;
  name?: string;
  label?: Pairs;
  job?: boolean;
  retryFor?: number;
}

const DEFAULT_RETRY_MS = 15 * MINUTE;

const VARIABLES = {
  pingUrl: ['--ping-url <url>', 'STILLHERE_PING_URL', "the agent's ping URL"],
  url: ['--url <urls>', 'STILLHERE_URL', "the server's address; separate several with commas"],
  token: ['--token <token>', 'STILLHERE_AGENT_TOKEN', "the agent's token"],
  key: ['--key <key>', 'STILLHERE_ENROLMENT_KEY', 'an enrolment key'],
  id: ['--id <id>', 'STILLHERE_AGENT_ID', 'the id to enrol with'],
  name: ['--name <name>', 'STILLHERE_AGENT_NAME', 'the name to enrol with'],
} as const;

/** What comes before the secret: our prefix, Uptime Kuma's, or none before a UUID, as at hosted Healthchecks. */
const PREFIX = String.raw`(?:ping\/+|api\/push\/+|(?=[\da-f-]{36}\/*$))`;
const PING_URL = new RegExp(
  String.raw`^(.+?)\/+${PREFIX}([\w-]+)(?:\/+([^/?]+))?\/*(?:\?create=1|\?status=up&msg=OK&ping=)?$`,
);

function connectOptionsOf(options: RunOptions): ConnectOptions {
  const read = (option: keyof typeof VARIABLES): string | undefined =>
    (options[option] ?? settingText(process.env, VARIABLES[option][1]))?.trim() || undefined;
  const [pingUrl, token, key] = [read('pingUrl'), read('token'), read('key')];
  if ([pingUrl, token, key].filter(Boolean).length !== 1) {
    throw new Error(
      'Set exactly one of STILLHERE_PING_URL, STILLHERE_AGENT_TOKEN and STILLHERE_ENROLMENT_KEY (or --ping-url, --token, --key).',
    );
  }
  const enrolment = { id: read('id'), name: read('name'), labels: options.label };
  if (!pingUrl) {
    const urls = read('url')
      ?.split(/[\s,]+/)
      .filter(Boolean);
    if (!urls) throw new Error("Set STILLHERE_URL (or --url) to the server's address.");
    return { urls, token, key, ...enrolment };
  }
  if (options.url) throw new Error('--url goes with a token or a key, since a ping URL has its own address.');
  const [, url, secret, id] = PING_URL.exec(pingUrl) ?? [];
  if (!url) throw new Error('The ping URL must end with /ping/<token> or /ping/<key>/<id>.');
  if (id === undefined) return { url, token: secret, ...enrolment };
  if (enrolment.id) throw new Error('The ping URL has an id, so leave out STILLHERE_AGENT_ID and --id.');
  return { url, key: secret, ...enrolment, id: unescape(id) };
}

function retryMsOf({ retryFor }: RunOptions): number {
  const retryMs = toMs(retryFor) ?? DEFAULT_RETRY_MS;
  if (retryMs > DAY) warn('--retry-for must be at most 1d, and that is used instead.');
  return Math.min(retryMs, DAY);
}

async function runService(program: string, args: string[], options: ConnectOptions): Promise<Ending> {
  const { connect } = await import('../../client/index.js');
  const child = runChild(program, args);
  const agent = child.process && connect(options);
  const { ending, isClean } = await child.ended;
  await (isClean ? agent?.goodbye() : agent?.close());
  return ending;
}

/** Nobody sees a job's mistake until its next run is missed, and a backup matters more than its report. */
async function runUnreported(program: string, args: string[], cause: string): Promise<Ending> {
  warn(`This run is not reported. ${cause}`);
  return (await runChild(program, args).ended).ending;
}

/** Stops the parser at a job's mistaken option, with the command that is to run all the same. */
export class MistakenJob extends Error {
  constructor(
    readonly program: string,
    readonly args: string[],
  ) {
    super('Mend the option above.');
  }

  async run(): Promise<void> {
    endAs(await runUnreported(this.program, this.args, this.message));
  }
}

/** An option, or a value that names no program: a number, a duration, a URL or a pair. */
const NO_PROGRAM = /^-|^[\d.]+[a-z]{0,3}$|:\/\/|=/;

/** The job's command, if it surely starts after `--`. A stray word may be the command itself, as in `ssh host -- rm`. */
function sureJobIn(words: string[], { options }: Command): string[] {
  const end = words.indexOf('--');
  const own = words.slice(words.indexOf('run') + 1, Math.max(0, end));
  const isOfOption = (word: string, at: number): boolean =>
    NO_PROGRAM.test(word) || options.some(({ long, required }) => required && long === own[at - 1]);
  return own.some((word) => /^--job(=|$)/.test(word)) && own.every(isOfOption) ? words.slice(end + 1) : [];
}

async function runJobAnyway(program: string, args: string[], options: RunOptions): Promise<Ending> {
  let settings: Settings;
  try {
    settings = settingsOf(connectOptionsOf(options));
  } catch (error) {
    return runUnreported(program, args, messageOf(error));
  }
  const { runJob } = await import('../run/job.js');
  return runJob(program, args, settings, retryMsOf(options));
}

async function run(program: string, args: string[], options: RunOptions): Promise<void> {
  if (options.job) endAs(await runJobAnyway(program, args, options));
  if (options.retryFor !== undefined) throw new Error('--retry-for goes with --job.');
  const connectOptions = connectOptionsOf(options);
  // A service's mistake is refused before its command starts, while someone is still watching.
  settingsOf(connectOptions);
  endAs(await runService(program, args, connectOptions));
}

export function addRunCommand(program: Command): void {
  const command = program
    .enablePositionalOptions()
    .command('run <command> [args...]')
    .usage('[options] -- <command> [args...]')
    .description('run a command, and send heartbeats for as long as it lives, or report it as a job')
    .passThroughOptions();
  command.exitOverride(({ exitCode }) => {
    const [job, ...args] = sureJobIn(process.argv.slice(2), command);
    if (exitCode !== 0 && job) throw new MistakenJob(job, args);
  });
  for (const [flags, variable, description] of Object.values(VARIABLES))
    command.option(flags, `${description} (env: ${variable})`);
  command
    .option('--label <name=value>', 'a label to enrol with; repeat it for several', collectPair)
    .option('--job', "report the command's start, exit code and last output instead of heartbeats")
    .option('--retry-for <duration>', "how long to retry a job's result (default: 15m)", parseSeconds)
    .addHelpText(
      'after',
      '\nOther users can see flags, so give secrets in the environment.\n\nExample:\n  STILLHERE_PING_URL=https://stillhere.example.com/ping/sha_… stillhere run -- ./worker',
    )
    .action(run);
}
