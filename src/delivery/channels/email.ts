import { isIP } from 'node:net';
import { z } from 'zod';
import { line } from '../../support/fields.js';
import { SECOND } from '../../support/time.js';
import type { Message } from '../messages/message.js';
import type { MailRequest } from '../net/smtp.js';
import type { ChannelType, SendResult } from './common/channel-type.js';
import { asSecret, wholeNumber } from './common/fields.js';
import { clip } from './common/text.js';

const MAX_SUBJECT = 250;
const IMPLICIT_TLS_PORT = 465;

/** This pattern allows a local relay's root@localhost. */
const Address = z
  .email({ pattern: z.regexes.html5Email, error: 'must be one address, such as ops@example.com' })
  .max(254);

const EmailConfig = z
  .strictObject({
    host: line(253)
      .refine(
        (host) => isIP(host) !== 0 || /^[\w.-]+$/.test(host),
        'must be a host name or address, with no port',
      )
      .describe('The SMTP server.'),
    port: wholeNumber(65_535).prefault(587).describe("The SMTP server's port."),
    tls: z
      .enum(['auto', 'implicit', 'starttls', 'none'])
      .default('auto')
      .describe(
        'auto is implicit on port 465, and otherwise STARTTLS: required with a password, else if offered.',
      ),
    username: line(320).optional().describe('The name to log in with.'),
    password: asSecret(line(1024).optional(), 'The password to log in with.'),
    from: Address.describe("The sender's address."),
    to: Address.describe("One recipient's address, which may be a mailing list's."),
  })
  .refine(({ username, password }) => !username === !password, {
    path: ['password'],
    error: 'must be given together with username',
  });
type EmailConfig = z.output<typeof EmailConfig>;

/** What nodemailer adds to an error. */
const SmtpError = z.object({
  code: z.string(),
  message: z.string(),
  command: z.string().optional(),
  responseCode: z.number().optional(),
});

const FAULTS: Record<string, string> = {
  AUTH: 'the server does not accept username and password',
  STARTTLS: 'the server offers no TLS; set tls to none to send without it',
  MAIL: 'the server does not accept the sender, or wants a login',
  RCPT: 'the server does not accept the recipient, or wants a login',
};

function sessionOf({ port, tls, username, password }: EmailConfig): MailRequest['session'] {
  return {
    secure: tls === 'implicit' || (tls === 'auto' && port === IMPLICIT_TLS_PORT),
    requireTLS: tls === 'starttls' || (tls === 'auto' && Boolean(password)),
    ignoreTLS: tls === 'none',
    auth: password ? { user: username, pass: password } : undefined,
  };
}

function mailOf(
  { key, title, lines, url, timestamp, thread }: Message,
  { from, to }: EmailConfig,
): MailRequest['mail'] {
  const idOf = (name: string): string => `<${name}${from.slice(from.indexOf('@'))}>`;
  return {
    from: { name: 'Stillhere', address: from },
    to: { name: '', address: to },
    // Gmail threads only what has the same subject.
    subject: clip(thread?.subject ?? title, MAX_SUBJECT),
    text: [title, '', ...lines, '', url, ''].join('\n'),
    messageId: idOf(key),
    date: new Date(timestamp),
    ...(thread && { inReplyTo: idOf(thread.key), references: idOf(thread.key) }),
    headers: { 'Auto-Submitted': 'auto-generated' },
  };
}

/** The server's own words are left out, since they may quote the login. */
function resultOf(error: unknown): SendResult {
  const parsed = SmtpError.safeParse(error);
  if (!parsed.success) throw error;
  const { code, message, command = '', responseCode } = parsed.data;
  if (responseCode === undefined) {
    if (!/certificate|SSL|TLS/.test(message)) throw error;
    return { outcome: 'unavailable', error: "TLS failed: check port, tls and the server's certificate" };
  }
  const status = `SMTP ${responseCode}`;
  if (responseCode < 500) return { outcome: 'unavailable', error: status, isRefusal: true };
  if (code === 'EMESSAGE') return { outcome: 'rejected', error: status };
  const fault = FAULTS[command.split(' ')[0] ?? ''] ?? 'the server refuses mail from here';
  return { outcome: 'broken', error: `${status}: ${fault}` };
}

export const email: ChannelType<typeof EmailConfig> = {
  config: EmailConfig,
  audience: 'people',
  // Within 30 a minute, which is what Microsoft 365 takes.
  rate: { burst: 10, everyMs: 3 * SECOND },
  target: ({ to }) => to,
  send(message, config, outside) {
    const { host, port } = config;
    return outside
      .mail({ host, port, session: sessionOf(config), mail: mailOf(message, config) })
      .then((): SendResult => ({ outcome: 'delivered' }), resultOf);
  },
};
