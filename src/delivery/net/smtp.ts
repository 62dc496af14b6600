import { once } from 'node:events';
import { connect } from 'node:net';
import { hostname } from 'node:os';
import type { SendMailOptions, SMTPTransportOptions } from 'nodemailer';
import { guardedLookup, refusalOfLiteral } from './address-guard.js';
import type { Sender } from './address-rule.js';

export interface MailRequest {
  host: string;
  port: number;
  session: Pick<SMTPTransportOptions, 'secure' | 'requireTLS' | 'ignoreTLS' | 'auth'>;
  mail: SendMailOptions & { from: { address: string } };
}

/** This server's full domain name, if it has one. Relays refuse a greeting with any other, such as `[127.0.0.1]`. */
export function fullNameOf(publicUrl: string | undefined): string | undefined {
  const names = [publicUrl ? new URL(publicUrl).hostname : '', hostname()];
  return names.find(
    (name) => /\.[a-z][\w-]*$/i.test(name) && !/\.(local|localdomain|localhost)$/i.test(name),
  );
}

/** Sends one mail on a connection of its own, which is made here so that the guard sees its address. */
export async function sendMail(
  { host, port, session, mail }: MailRequest,
  ownName: string | undefined,
  sender: Sender,
  signal: AbortSignal,
): Promise<void> {
  const refusal = refusalOfLiteral(host, sender);
  if (refusal) throw refusal;
  // Most installations send no mail, and need not hold this in memory.
  const { createTransport } = await import('nodemailer');
  const connection = connect({ host, port, lookup: guardedLookup(sender) });
  // The steps below report errors. One that falls between them must not end the process.
  connection.on('error', () => {});
  try {
    await once(connection, 'connect', { signal });
    await createTransport({
      host,
      port,
      name: ownName ?? mail.from.address.replace(/.*@/, ''),
      ...session,
      connection,
    }).sendMail({ ...mail, signal });
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  } finally {
    connection.destroy();
  }
}
