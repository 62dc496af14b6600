import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import { chunks } from '../src/support/collections.js';
import { call } from '../test/helpers/http.js';
import { freePort, listen } from '../test/helpers/net/ports.js';
import { launch } from '../test/helpers/programs/child.js';
import { requireProgram } from '../test/helpers/programs/installed.js';
import { shippedNginx } from '../test/helpers/programs/shipped-nginx.js';
import { type Backend, Installation, numbersTo, pingPathOf, tokenOf } from './installation.js';
import { shuffled } from './load.js';
import { report } from './measure.js';
import { cpuMs, type Listener, residentMib, startBaseline } from './processes.js';

const SOCKETS = 15_000;
const INTERVAL_MS = 10_000;
const TICK_MS = 10;

async function connectAll(url: string): Promise<WebSocket[]> {
  const sockets: WebSocket[] = [];
  const waiting = shuffled(numbersTo(SOCKETS));
  const connectSome = async (): Promise<void> => {
    for (let number = waiting.pop(); number; number = waiting.pop()) {
      const socket = new WebSocket(`${url}/ws`, { headers: { authorization: `Bearer ${tokenOf(number)}` } });
      await once(socket, 'message');
      sockets.push(socket);
    }
  };
  await Promise.all(numbersTo(500).map(connectSome));
  return sockets;
}

/** One beat from each socket, spread over the usual interval as a real fleet's are. */
async function beatAll(sockets: WebSocket[]): Promise<void> {
  const answers: Promise<unknown>[] = [];
  for (const some of chunks(sockets, (SOCKETS * TICK_MS) / INTERVAL_MS)) {
    for (const socket of some) {
      answers.push(once(socket, 'message'));
      socket.send('{"type":"heartbeat"}');
    }
    await sleep(TICK_MS);
  }
  await Promise.all(answers);
}

interface Cost {
  sockets: WebSocket[];
  kibEach: number;
  microsEach: number;
  databaseMicrosEach: number;
}

async function costOf({ url, pid }: Listener, databasePid?: number): Promise<Cost> {
  // The garbage of start-up would hide some of the sockets' memory.
  await sleep(30_000);
  const idleMib = residentMib(pid);
  const sockets = await connectAll(url);
  await beatAll(sockets);
  const databaseCpu = (): number => (databasePid ? cpuMs(databasePid) : 0);
  const [before, databaseBefore] = [cpuMs(pid), databaseCpu()];
  await beatAll(sockets);
  return {
    sockets,
    kibEach: ((residentMib(pid) - idleMib) * 1024) / SOCKETS,
    microsEach: ((cpuMs(pid) - before) * 1000) / SOCKETS,
    databaseMicrosEach: ((databaseCpu() - databaseBefore) * 1000) / SOCKETS,
  };
}

export async function benchSockets(backend: Backend): Promise<void> {
  const noOp = await startBaseline();
  const theirs = await costOf(noOp);
  await noOp.stop();
  await Installation.with(backend, SOCKETS, async (installation) => {
    const ours = await costOf(installation.server, backend.postgres?.pid);
    const work = `15,000 WebSockets, ${backend.name}`;
    report(
      `${work}: memory each`,
      `${ours.kibEach.toFixed(1)} KiB, ${(ours.kibEach / theirs.kibEach).toFixed(2)} of the no-op server`,
    );
    const database = backend.postgres
      ? `, and ${ours.databaseMicrosEach.toFixed(0)} µs in the database`
      : ', database included';
    report(
      `${work}: CPU a beat`,
      `${ours.microsEach.toFixed(0)} µs, ${(ours.microsEach / theirs.microsEach).toFixed(2)} of the no-op server${database}`,
    );

    // Short enough that an agent which did not come back would page within the three rounds below.
    await installation.update(SOCKETS, '"timeoutMs" = 10000, "graceMs" = 10000, "checkAt" = 0');
    await installation.server.stop();
    await installation.start();
    const startedAt = performance.now();
    const sockets = await connectAll(installation.server.url);
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
    for (let round = 0; round < 3; round++) await beatAll(sockets);
    const episodes = await installation.count('agent_offline_alerts');
    if (episodes > 0) throw new Error(`${episodes} agents were paged for after a restart.`);
    report(`${work}: after a restart`, `all back in ${seconds} s, and none paged for`);
  });
}

const PINGS = 2000;

/** The shipped nginx file in front of the server and of a replica that answers 503 to everything. */
export async function benchProxy(backend: Backend): Promise<void> {
  const unready = createServer((_request, response) => response.writeHead(503).end());
  const [unreadyPort, port] = [await listen(unready), await freePort()];
  await Installation.with(backend, SOCKETS, async ({ folder, server }) => {
    const replicas = [`http://127.0.0.1:${unreadyPort}`, server.url];
    const nginx = launch(requireProgram('nginx'), shippedNginx(folder, port, replicas));
    try {
      await sleep(1000);
      const url = `http://127.0.0.1:${port}`;
      const startedAt = performance.now();
      const sockets = await connectAll(url);
      const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
      let stored = 0;
      const ping = async (): Promise<void> => {
        for (const number of numbersTo(PINGS))
          if ((await call('POST', `${url}${pingPathOf(number)}/0`, 'done')).status === 200) stored++;
      };
      await Promise.all([beatAll(sockets), ping()]);
      const open = sockets.filter(({ readyState }) => readyState === WebSocket.OPEN).length;
      report(
        `15,000 WebSockets through nginx, ${backend.name}`,
        `connected in ${seconds} s, ${open} still open after a beat each; ${stored} of ${PINGS} POST pings stored`,
      );
      for (const socket of sockets) socket.terminate();
    } finally {
      await nginx.end('SIGTERM');
    }
  });
  unready.close();
}
