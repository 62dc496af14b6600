import type { Command } from 'commander';
import type { Finding } from '../doctor.js';
import { type Columns, type OutputOptions, showTable } from '../output.js';

const COLUMNS: Columns<Finding> = {
  Check: (finding) => finding.check,
  Result: (finding) => (finding.ok ? 'ok' : 'PROBLEM'),
  Detail: (finding) => finding.detail,
};

export function addDoctorCommand(program: Command): void {
  program
    .command('doctor')
    .description("check that an outage would page someone; run it with the server's settings")
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      '\nIt sends no message, and exits with 1 if it finds a problem.\n\nExample:\n  stillhere doctor',
    )
    .action(async (options: OutputOptions) => {
      const findings = await (await import('../doctor.js')).diagnose(process.env);
      showTable(options, findings, COLUMNS, '');
      if (findings.some(({ ok }) => !ok)) process.exitCode = 1;
    });
}
