import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** The arguments that run the shipped file in a folder, in front of two replicas. Only addresses and paths are changed. */
export function shippedNginx(folder: string, port: number, [a, b]: string[]) {
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${name};`,
  );
  const config = readFileSync('deploy/nginx.conf', 'utf8')
    .replace('replica-a:7477', new URL(a).host)
    .replace('replica-b:7477', new URL(b).host)
    .replace('listen 8080', `listen 127.0.0.1:${port}`)
    .replace('http {', `http { ${paths.join(' ')}`);
  writeFileSync(join(folder, 'nginx.conf'), config);
  // Started as root, its workers run as nobody.
  chmodSync(folder, 0o755);
  return ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr', '-g', 'daemon off; pid nginx.pid;'];
}
