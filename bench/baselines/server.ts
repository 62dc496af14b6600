import { hash } from 'node:crypto';
import { createServer, type RequestListener } from 'node:http';
import { Pool } from 'pg';
import { WebSocketServer } from 'ws';

/** What Stillhere is compared with: a server that does nothing or, given a database, one UPDATE per heartbeat. */
function handlerFor(databaseUrl: string | undefined): RequestListener {
  if (!databaseUrl) return (_request, response) => response.end('OK');
  const pool = new Pool({ connectionString: databaseUrl });
  const text = `update agents set "lastSeen" = $1 where key = (select "agentKey" from agent_tokens where hash = $2)`;
  return (request, response) => {
    const values = [Date.now(), hash('sha256', request.url?.slice('/ping/'.length) ?? '', 'base64url')];
    pool.query({ name: 'beat', text, values }).then(
      ({ rowCount }) => response.writeHead(rowCount === 1 ? 200 : 404).end('OK'),
      () => response.writeHead(500).end(),
    );
  };
}

const server = createServer(handlerFor(process.argv[2]));
new WebSocketServer({ server }).on('connection', (socket) => {
  socket.send('{"type":"welcome","intervalSeconds":10}');
  socket.on('message', () => socket.send('{"type":"ack","intervalSeconds":10}'));
});
server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }, () => {
  console.log(`listening on http://127.0.0.1:${Object(server.address()).port}`);
});
