import { once } from 'node:events';
import { connect } from 'node:net';
import type { SendMailOptions, SMTPTransportOptions } from 'nodemailer';
import { guardedLookup, refusalOfLiteral } from './address-guard.js';
import type { Sender } from './address-rule.js';

export interface MailRequest {
  host: string;
  port: number;
  session: Pick<SMTPTransportOptions, 'secure' | 'requireTLS' | 'ignoreTLS' | 'auth'>;
  mail: SendMailOptions;
}

/** Sends one mail on a connection of its own, which is made here so that the guard sees its address. */
export async function sendMail(
  { host, port, session, mail }: MailRequest,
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
    await createTransport({ host, port, ...session, connection }).sendMail({ ...mail, signal });
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  } finally {
    connection.destroy();
  }
}
