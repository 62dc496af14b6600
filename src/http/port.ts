import { once } from 'node:events';
import type { Server } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { codeOf, Refusal } from '../support/errors.js';

/** Where to listen, or the descriptor of a socket that is listening already. */
export type Address = { host: string; port: number } | { fd: number };

export interface Bound {
  port: number;
  /** The host by which this machine reaches the port, and the one by which others may. */
  localHost: string;
  publicHost: string;
}

/** The kernel lowers this to its own limit. Node's default would shorten a passed socket's queue to 511. */
const BACKLOG = 65_535;
const WILDCARD_HOSTS = new Set(['0.0.0.0', '::']);

function boundTo(host: string, port: number, loopback = '127.0.0.1'): Bound {
  return WILDCARD_HOSTS.has(host)
    ? { port, localHost: loopback, publicHost: hostname() }
    : { port, localHost: host, publicHost: host };
}

function hasIpv6Loopback(): boolean {
  return Object.values(networkInterfaces()).some((each) => each?.some(({ address }) => address === '::1'));
}

function refusalOf(address: Address, error?: unknown): Refusal {
  if ('fd' in address)
    return new Refusal('invalid', 'LISTEN_FDS: must be a TCP socket, from a unit with Accept=no', {
      cause: error,
    });
  const reason = codeOf(error) === 'EADDRINUSE' ? 'it is in use' : codeOf(error);
  return new Refusal(
    'conflict',
    `STILLHERE_HOST and STILLHERE_PORT: cannot listen on ${address.host}:${address.port} (${reason})`,
  );
}

export async function bind(server: Server, address: Address): Promise<Bound> {
  try {
    await once(server.listen(address, BACKLOG), 'listening');
  } catch (error) {
    throw refusalOf(address, error);
  }
  const bound = server.address();
  if (typeof bound !== 'object' || !bound) throw refusalOf(address);
  if (!('fd' in address)) return boundTo(address.host, bound.port);
  // A passed socket on every IPv6 address may have been told to take no IPv4.
  return boundTo(bound.address, bound.port, bound.address === '::' && hasIpv6Loopback() ? '::1' : undefined);
}
