import { type Command, Option } from 'commander';
import type { ConnectOptions } from '../../client/index.js';
import { settingsOf } from '../../client/options.js';
import { DAY, MINUTE, toMs } from '../../support/time.js';
import { collectPair, type Pairs, parseSeconds } from '../options.js';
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

const VARIABLES = [
  ['--ping-url <url>', 'STILLHERE_PING_URL', "the agent's ping URL"],
  ['--url <urls>', 'STILLHERE_URL', "the server's address; separate several with commas"],
  ['--token <token>', 'STILLHERE_AGENT_TOKEN', "the agent's token"],
  ['--key <key>', 'STILLHERE_ENROLMENT_KEY', 'an enrolment key'],
  ['--id <id>', 'STILLHERE_AGENT_ID', 'the id to enrol with'],
  ['--name <name>', 'STILLHERE_AGENT_NAME', 'the name to enrol with'],
] as const;

function connectOptionsOf({ pingUrl, url, token, key, id, name, label }: RunOptions): ConnectOptions {
  if ([pingUrl, token, key].filter(Boolean).length !== 1) {
    throw new Error(
      'Set exactly one of STILLHERE_PING_URL, STILLHERE_AGENT_TOKEN and STILLHERE_ENROLMENT_KEY (or --ping-url, --token, --key).',
    );
  }
  const enrolment = { id: id || undefined, name: name || undefined, labels: label };
  if (pingUrl) {
    const [, server, secret] = /^(.+)\/ping\/([\w-]+)\/?$/.exec(pingUrl) ?? [];
    if (!server) throw new Error('The ping URL must end with /ping/<token>. For a key, use --key and --id.');
    return { url: server, token: secret, ...enrolment };
  }
  if (!url) throw new Error("Set STILLHERE_URL (or --url) to the server's address.");
  const urls = url.split(/[\s,]+/).filter(Boolean);
  return { urls, token: token || undefined, key: key || undefined, ...enrolment };
}

function retryMsOf({ job, retryFor }: RunOptions): number {
  if (retryFor === undefined) return DEFAULT_RETRY_MS;
  if (!job) throw new Error('--retry-for goes with --job.');
  if (toMs(retryFor) > DAY) throw new Error('--retry-for must be at most 1d.');
  return toMs(retryFor);
}

async function runService(program: string, args: string[], options: ConnectOptions): Promise<Ending> {
  const { connect } = await import('../../client/index.js');
  const child = runChild(program, args);
  const agent = child.process && connect(options);
  const { ending, isClean } = await child.ended;
  await (isClean ? agent?.goodbye() : agent?.close());
  return ending;
}

async function run(program: string, args: string[], options: RunOptions): Promise<void> {
  const connectOptions = connectOptionsOf(options);
  // A mistake in the settings is refused before the command starts.
  const [settings, retryMs] = [settingsOf(connectOptions), retryMsOf(options)];
  if (!options.job) endAs(await runService(program, args, connectOptions));
  const { runJob } = await import('../run/job.js');
  endAs(await runJob(program, args, settings, retryMs));
}

export function addRunCommand(program: Command): void {
  const command = program
    .enablePositionalOptions()
    .command('run <command> [args...]')
    .usage('[options] -- <command> [args...]')
    .description('run a command, and send heartbeats for as long as it lives, or report it as a job')
    .passThroughOptions();
  for (const [flags, variable, description] of VARIABLES)
    command.addOption(new Option(flags, description).env(variable).argParser((text) => text.trim()));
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
