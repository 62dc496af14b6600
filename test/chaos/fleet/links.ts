import { once } from 'node:events';
import { type Agent, request } from 'node:http';
import { WebSocket } from 'ws';
import { bearer } from '../../helpers/http.js';

/** A way to send heartbeats. `beat` resolves to an HTTP status, or to 0 if no answer came in time. */
export interface Link {
  beat(url: string, patienceMs: number): Promise<number>;
  close(): void;
}

export function httpLink(path: string, agent: Agent): Link {
  return {
    beat: (url, timeout) =>
      new Promise((resolve) => {
        const ping = request(url + path, { agent, timeout }, (reply) =>
          resolve(reply.resume().statusCode ?? 0),
        );
        ping.on('timeout', () => ping.destroy());
        ping.on('error', () => resolve(0));
        ping.end();
      }),
    close() {},
  };
}

export function socketLink(token: string): Link {
  let socket: WebSocket | undefined;
  const close = () => {
    socket?.terminate();
    socket = undefined;
  };
  return {
    close,
    async beat(url, patienceMs) {
      if (socket?.readyState === WebSocket.OPEN) socket.send('{"type":"heartbeat"}');
      else socket = new WebSocket(`${url}/ws`, { headers: bearer(token) }).on('error', () => {});
      const abandon = new AbortController();
      const giveUp = () => abandon.abort();
      const timer = setTimeout(giveUp, patienceMs);
      const current = socket.once('close', giveUp);
      try {
        await once(current, 'message', { signal: abandon.signal });
        return 200;
      } catch {
        close();
        return 0;
      } finally {
        clearTimeout(timer);
        current.off('close', giveUp);
      }
    },
  };
}
