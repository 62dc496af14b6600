import { connect, createServer, type Socket } from 'node:net';
import { listen } from './ports.js';

/** Passes loopback connections on to a port. */
export async function startTcpProxy(targetPort: number) {
  const sockets = new Set<Socket>();
  const links = new Set<[Socket, Socket]>();
  let isCut = false;

  function silence(link: [Socket, Socket]) {
    links.delete(link);
    for (const socket of link) socket.unpipe().resume();
  }

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    const target = connect({ host: '127.0.0.1', port: targetPort, allowHalfOpen: true, noDelay: true });
    const link: [Socket, Socket] = [client, target];
    links.add(link);
    client.pipe(target).pipe(client);
    for (const socket of link) {
      sockets.add(socket);
      socket.on('error', () => {});
      socket.on('close', () => {
        sockets.delete(socket);
        if (links.delete(link)) for (const side of link) side.destroySoon();
      });
    }
    if (isCut) silence(link);
  });

  return {
    port: await listen(server),
    /** The connections now open swallow all that is sent, for good, and neither side hears of a close. */
    goHalfOpen() {
      for (const link of links) silence(link);
    },
    /** The same, and for new connections too until `fix`. */
    cut() {
      isCut = true;
      this.goHalfOpen();
    },
    fix() {
      isCut = false;
    },
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
