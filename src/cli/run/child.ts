import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { codeOf, messageOf } from '../../support/errors.js';
import { warn } from '../output.js';

/** A child's exit code, or the signal that killed it. */
export type Ending = number | NodeJS.Signals;

interface Outcome {
  ending: Ending;
  /** The child succeeded, or was ended by a SIGTERM or SIGINT that this process received. */
  isClean: boolean;
  /** Why the child could not start. */
  failure?: string;
}

export interface Child {
  /** Undefined if the child could not start. */
  process: ChildProcess | undefined;
  ended: Promise<Outcome>;
  /** Resolves at this process's first SIGTERM or SIGINT, past or future. */
  askedToStop: Promise<void>;
}

const PASSED_ON = [
  'SIGHUP',
  'SIGINT',
  'SIGQUIT',
  'SIGTERM',
  'SIGUSR1',
  'SIGUSR2',
  'SIGALRM',
  'SIGWINCH',
] as const;
/** A terminal sends these to its whole foreground group, which the child is in. */
const FROM_TERMINAL = new Set(['SIGINT', 'SIGQUIT', 'SIGWINCH']);
/** The signals that this process dies of too. Any other could write a core dump over the child's. */
const RAISED_AGAIN = new Set(['SIGHUP', 'SIGINT', 'SIGTERM', 'SIGKILL', 'SIGUSR1', 'SIGUSR2', 'SIGALRM']);
const TERMINALS_AT_START = [0, 1, 2].filter(isatty);

function isInForeground(): boolean {
  if (process.platform !== 'linux') return [0, 1, 2].some(isatty);
  // The fields after the program's name, as proc(5) lists them.
  const [, , group, , , foregroundGroup] = readFileSync('/proc/self/stat', 'utf8')
    .replace(/^.*\) /s, '')
    .split(' ');
  return group === foregroundGroup;
}

/** Node does not say who sent a signal, so assume that the terminal did whenever it could have. */
export function isPassedOn(signal: NodeJS.Signals, pid: number, inForeground: () => boolean): boolean {
  // Only a container's first process gets the stop signal, so it passes all on, at the risk of repeating one.
  return pid === 1 || !FROM_TERMINAL.has(signal) || !inForeground();
}

/** The exit code that a shell would report. */
export function exitCodeOf(ending: Ending): number {
  return typeof ending === 'number' ? ending : 128 + constants.signals[ending];
}

/** Prints why the program failed, and gives the exit code that a shell would. */
function reportFailure(program: string, error: unknown): Outcome {
  const isMissing = codeOf(error) === 'ENOENT';
  const failure = `${program}: ${isMissing ? 'command not found' : messageOf(error)}`;
  warn(failure);
  return { ending: isMissing ? 127 : 126, isClean: false, failure };
}

/** Starts a program on this process's terminal and, by default, its streams. Passes signals on to it. */
export function runChild(program: string, args: string[], output: (number | 'pipe')[] = [1, 2]): Child {
  // Node makes a pipe non-blocking on first use, which would affect the child. Spawning resets that,
  // so touch stderr first. Its errors are ignored, so that a broken log cannot orphan the child.
  process.stderr.on('error', () => {});
  let child: ChildProcess | undefined;
  for (const signal of PASSED_ON) {
    process.on(signal, () => {
      if (isPassedOn(signal, process.pid, isInForeground)) child?.kill(signal);
    });
  }
  const cleanCodes = new Set([0]);
  const askedToStop = new Promise<void>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM'] as const) {
      process.on(signal, () => {
        cleanCodes.add(exitCodeOf(signal));
        resolve();
      });
    }
  });
  try {
    child = spawn(program, args, { stdio: ['inherit', ...output] });
  } catch (error) {
    // `spawn` reports common failures as an 'error' event, but throws the others.
    return { process: undefined, ended: Promise.resolve(reportFailure(program, error)), askedToStop };
  }
  const started = child.pid !== undefined;
  const ended = new Promise<Outcome>((resolve) => {
    child.on('exit', (code, signal) => {
      const ending = signal ?? code ?? 1;
      resolve({ ending, isClean: cleanCodes.has(exitCodeOf(ending)) });
    });
    child.on('error', (error) => {
      const outcome = reportFailure(program, error);
      // After the start, an error means that a signal could not be sent, and the child is still running.
      if (!started) resolve(outcome);
    });
  });
  return { process: started ? child : undefined, ended, askedToStop };
}

/** Ends this process as the child ended, so that a shell or a supervisor sees no difference. */
export function endAs(ending: Ending): never {
  // On exit Node restores each terminal's settings, and aborts if one has hung up, so close those first.
  for (const descriptor of TERMINALS_AT_START) if (!isatty(descriptor)) closeSync(descriptor);
  if (typeof ending === 'number') process.exit(ending);
  if (RAISED_AGAIN.has(ending)) {
    process.removeAllListeners(ending);
    process.kill(process.pid, ending);
  }
  // A container's first process is not killed by its own signal, so it reaches this line too.
  process.exit(exitCodeOf(ending));
}
