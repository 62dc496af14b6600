import { writeFile } from 'node:fs/promises';
import { type Command, Option } from 'commander';
import type { ApplyResult } from '#api';
import type { ApiClient } from '../api-client.js';
import { type ApiOptions, apiCommand, connect } from '../api-command.js';
import { describeResult } from '../config/diff.js';
import type { ConfigFiles } from '../config/files.js';
import { collect } from '../options.js';
import { print, show, warn } from '../output.js';

interface ApplyOptions extends ApiOptions {
  file?: string[];
  dryRun?: boolean;
  prune?: boolean;
  schema?: boolean;
}

/** It is not `async`, since a function that waits would keep the file's content in memory. */
function send(api: ApiClient, files: ConfigFiles, options: ApplyOptions): Promise<ApplyResult> {
  const query = { dryRun: String(options.dryRun ?? false), prune: String(options.prune ?? false) };
  return api
    .call('POST', '/projects/{project}/config', { query, body: files.takeContent() })
    .catch((error: unknown) => {
      throw files.withLines(error);
    });
}

async function apply(options: ApplyOptions): Promise<void> {
  if (options.schema) {
    const { configJsonSchema } = await import('../../config/sections.js');
    return print(JSON.stringify(configJsonSchema(), null, 2));
  }
  const { readConfigFiles } = await import('../config/files.js');
  const files = await readConfigFiles(options.file ?? ['stillhere.yaml'], process.env);
  const result = await send(await connect(options), files, options);
  for (const warning of result.warnings) warn(files.withLine(warning));
  show(options, result, describeResult(result));
}

async function exportFile(options: ApiOptions & { output?: string }): Promise<void> {
  const { formatConfig } = await import('../config/file.js');
  const api = await connect(options);
  const text = formatConfig(await api.call('GET', '/projects/{project}/config', {}), options.json);
  if (options.output) await writeFile(options.output, text);
  else process.stdout.write(text);
}

export function addConfigCommands(program: Command): void {
  apiCommand(
    program,
    'apply',
    'make the project match a configuration file',
    'apply -f stillhere.yaml --dry-run',
  )
    .option(
      '-f, --file <path>',
      'a file, or - for standard input; repeat it for several (default: stillhere.yaml)',
      collect,
    )
    .option('--dry-run', 'show what would change, and change nothing')
    .option('--prune', "also remove what the file's sections do not list")
    .addOption(
      new Option('--schema', "print the file's JSON Schema instead").conflicts(['file', 'dryRun', 'prune']),
    )
    .action(apply);

  apiCommand(
    program,
    'export',
    'print the project as a configuration file, without secrets',
    'export -o stillhere.yaml',
  )
    .option('-o, --output <path>', 'write it to this file')
    .action(exportFile);
}
