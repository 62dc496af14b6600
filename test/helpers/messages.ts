import { onTestFinished } from 'vitest';
import { typeOf } from '../../src/delivery/channel-store.js';
import type { Message, Thread } from '../../src/delivery/messages/message.js';
import { HttpTransport, outsideFor, resultOfFailure } from '../../src/delivery/net/transport.js';

export const HOSTILE =
  '<!channel> <@U1> @everyone *b* _i_ `c` [x](http://localhost/x) </code> &amp; {{DATE(2030-01-01T00:00:00Z)}} /stop 🚨';

const startedAt = new Date(Date.now() - 1000).toISOString();

/** A message of one incident's thread. */
export function outage(position: Thread['position'], fields: Partial<Message> = {}): Message {
  return {
    key: `msg_${position}`,
    event: position === 'last' ? 'agent.online' : 'agent.offline',
    severity: 'critical',
    timestamp: position === 'first' ? startedAt : new Date().toISOString(),
    project: 'default',
    title: position === 'last' ? 'db is back' : 'db is down',
    lines: ['Silent since 03:12.', 'Labels: zone=b'],
    url: 'http://localhost:7477/p/default/episodes/ep_1',
    thread: { key: 'inc_1', position, subject: 'db is down', startedAt, labels: { step: position } },
    episodes: [],
    data: {},
    ...fields,
  };
}

/** The most that an agent's name and labels can hold, all of it `filler`. */
export function longest(filler: string) {
  const text = (length: number) => filler.repeat(length).slice(0, length).toWellFormed();
  const labels = Array.from({ length: 64 }, () => `${text(100)}=${text(256)}`).join(' ');
  return outage('first', {
    title: `${text(200)} ${labels} is down`,
    lines: [`Labels: ${labels}`, 'Silent since 03:12.'],
  });
}

export function startTransport(...settings: ConstructorParameters<typeof HttpTransport>) {
  const transport = new HttpTransport(...settings);
  onTestFinished(() => transport.close());
  return transport;
}

/** Sends as the dispatcher does, over a real transport. */
export function sender(type: string, config: object, trusted = true, transport = startTransport()) {
  const channel = typeOf({ type });
  return (message = outage('first'), attempt = 1) =>
    channel
      .send(message, channel.config.parse(config), outsideFor(transport, trusted), attempt)
      .catch(resultOfFailure);
}
