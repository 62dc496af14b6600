import { Refusal } from '../support/errors.js';
import type { Environment } from './environment.js';

const FIRST_PASSED_FD = 3;

/** The listening socket that systemd passed to this process, if it did, as sd_listen_fds(3) describes. */
export function passedSocket({ LISTEN_PID, LISTEN_FDS }: Environment): { fd: number } | undefined {
  // A child inherits the variables without the socket.
  if (Number(LISTEN_PID) !== process.pid || !LISTEN_FDS || LISTEN_FDS === '0') return undefined;
  if (LISTEN_FDS !== '1')
    throw new Refusal('invalid', 'LISTEN_FDS: must be 1, so give the socket unit one ListenStream');
  return { fd: FIRST_PASSED_FD };
}
