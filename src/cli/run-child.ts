import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { codeOf, messageOf } from '../support/errors.js';

/** An exit code, or the signal that killed it. */
export type Ending = number | NodeJS.Signals;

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
/** Dying of any other could write a core dump of this process over the child's. */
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

/** Node does not say who sent a signal, so one that a terminal could have sent is taken to be the terminal's. */
export function isPassedOn(signal: NodeJS.Signals, pid: number, inForeground: () => boolean): boolean {
  // A container is stopped by a signal to its first process alone, and a lost one is worse than a double.
  return pid === 1 || !FROM_TERMINAL.has(signal) || !inForeground();
}

/** Says why, and gives the code that a shell would. */
function reportFailure(program: string, error: unknown): number {
  const isMissing = codeOf(error) === 'ENOENT';
  process.stderr.write(`stillhere: ${program}: ${isMissing ? 'command not found' : messageOf(error)}\n`);
  return isMissing ? 127 : 126;
}

/** Starts a program on this process's terminal and streams, and passes signals on to it. */
export function runChild(program: string, args: string[]): { started: boolean; ended: Promise<Ending> } {
  // Node makes a pipe non-blocking on first use, for the child too. Starting the child undoes that,
  // so the first use is here. A log that cannot be written is no reason to leave the child.
  process.stderr.on('error', () => {});
  let child: ChildProcess | undefined;
  for (const signal of PASSED_ON) {
    process.on(signal, () => {
      if (isPassedOn(signal, process.pid, isInForeground)) child?.kill(signal);
    });
  }
  try {
    child = spawn(program, args, { stdio: 'inherit' });
  } catch (error) {
    // Node emits the commonest failures, and throws the rest.
    return { started: false, ended: Promise.resolve(reportFailure(program, error)) };
  }
  const started = child.pid !== undefined;
  const ended = new Promise<Ending>((resolve) => {
    child.on('exit', (code, signal) => resolve(signal ?? code ?? 1));
    child.on('error', (error) => {
      const code = reportFailure(program, error);
      // A child that could not be signalled is still running.
      if (!started) resolve(code);
    });
  });
  return { started, ended };
}

/** Ends this process as the child ended, so that a shell or a supervisor sees no difference. */
export function endAs(ending: Ending): never {
  // On exit Node restores each open terminal's settings, and aborts if it has hung up.
  for (const descriptor of TERMINALS_AT_START) if (!isatty(descriptor)) closeSync(descriptor);
  if (typeof ending === 'number') process.exit(ending);
  if (RAISED_AGAIN.has(ending)) {
    process.removeAllListeners(ending);
    process.kill(process.pid, ending);
  }
  // A container's first process outlives its own signal, and also ends here.
  process.exit(128 + constants.signals[ending]);
}
