import { createServer } from 'node:http';
import { expect, it, onTestFinished } from 'vitest';
import { startAgent } from '../helpers/agents.js';
import { listen } from '../helpers/net/ports.js';

const PING_ROUTE = { 'ping-body-limit': '10000' };

it.each([
  ['an unknown credential, in any words', 'urn:stillhere:problem:unknown_credential', 'No.', {}, 'refused'],
  [
    'another type, in any words',
    'urn:stillhere:problem:not_found',
    'Unknown token.',
    PING_ROUTE,
    'unreachable',
  ],
  ["a 0.1.0 server's unknown token", 'about:blank', 'Unknown token.', PING_ROUTE, 'refused'],
  ["a 0.1.0 server's unknown route", 'about:blank', 'There is no such route.', {}, 'unreachable'],
])('classifies a 404 for %s', async (_name, type, detail, headers, code) => {
  const server = createServer((_request, response) => {
    response.writeHead(404, headers).end(JSON.stringify({ type, title: 'Not Found', status: 404, detail }));
  });
  const url = `http://127.0.0.1:${await listen(server)}`;
  onTestFinished(() => void server.close());
  const agent = startAgent({ url, token: 'sha_x' });
  await agent.clock.pass(1000);
  expect(agent.codes()).toEqual([code]);
});
