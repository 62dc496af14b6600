#!/usr/bin/env node
import { setDefaultAutoSelectFamilyAttemptTimeout } from 'node:net';
import { Command } from 'commander';
import { PATIENT_HANDSHAKE } from '../client/wire.js';
import { codeOf, messageOf } from '../support/errors.js';
import { VERSION } from '../support/version.js';
import { addAgentCommands } from './commands/agents.js';
import { addAuditCommands } from './commands/audit.js';
import { addChannelCommands } from './commands/channels.js';
import { addConfigCommands } from './commands/config.js';
import { addDoctorCommand } from './commands/doctor.js';
import { addEnrolmentKeyCommands } from './commands/enrolment-keys.js';
import { addEpisodeCommands } from './commands/episodes.js';
import { addPoolCommands } from './commands/pools.js';
import { addRuleCommands } from './commands/rules.js';
import { addRunCommand, MistakenJob } from './commands/run.js';
import { addSilenceCommands } from './commands/silences.js';
import { addStorageCommands } from './commands/storage.js';
import { addUserCommands } from './commands/users.js';
import { unknownSettings } from './environment.js';
import { parseNumber, refuseRepeats } from './options.js';
import { warn } from './output.js';

// This covers channels, mail and proxies. The SDK and the library run in others' processes, and set it on each socket.
setDefaultAutoSelectFamilyAttemptTimeout(PATIENT_HANDSHAKE.autoSelectFamilyAttemptTimeout);

const program = new Command('stillhere')
  .description('Notices when an agent goes silent, and pages the right people exactly once.')
  .version(VERSION)
  .showHelpAfterError('(add --help for usage)')
  .addHelpText(
    'after',
    '\nCommands find the server through STILLHERE_URL and STILLHERE_TOKEN, or the local data folder.',
  );

program
  .command('serve')
  .description('run the server; its settings are STILLHERE_* environment variables')
  .addHelpText(
    'after',
    '\nExample:\n  STILLHERE_HOST=0.0.0.0 STILLHERE_PUBLIC_URL=https://stillhere.example.com stillhere serve',
  )
  .action(async () => (await import('./serve.js')).serve(process.env));

addRunCommand(program);
program
  .command('demo')
  .description('run a throwaway server with a simulated fleet, and print a link that logs in')
  .option('--port <port>', 'where it listens (default: any free port)', parseNumber)
  .addHelpText('after', '\nExample:\n  stillhere demo')
  .action(async ({ port = 0 }: { port?: number }) => (await import('./demo/demo.js')).demo(port));

addAgentCommands(program);
addEnrolmentKeyCommands(program);
addChannelCommands(program);
addEpisodeCommands(program);
addPoolCommands(program);
addSilenceCommands(program);
addRuleCommands(program);
addConfigCommands(program);
addUserCommands(program);
addAuditCommands(program);
addStorageCommands(program);
addDoctorCommand(program);
refuseRepeats(program);

program.hook('preAction', (_program, command) => {
  // These two report every unknown setting themselves.
  if (['serve', 'doctor'].includes(command.name())) return;
  for (const { message, isMisspelt } of unknownSettings(process.env)) if (isMisspelt) warn(message);
});

// A reader that closes the pipe early, such as `head`, is not an error.
process.stdout.on('error', (error) => {
  if (codeOf(error) !== 'EPIPE') throw error;
});

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = 1;
  if (error instanceof MistakenJob) await error.run();
  else warn(messageOf(error));
}
