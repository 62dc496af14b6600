import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';

// Only root can become a user that has no entry in /etc/passwd, so this does what Node does for one.
os.homedir = os.userInfo = () => {
  throw new Error('A system error occurred: uv_os_homedir returned ENOENT (no such file or directory)');
};
syncBuiltinESMExports();
