import type { Command } from 'commander';
import type { ApiClient } from './api-client.js';
import { settingText } from './environment.js';
import { type OutputOptions, show } from './output.js';

export interface ApiOptions extends OutputOptions {
  project?: string;
}

/** Adds a subcommand that calls the API. */
export function apiCommand(parent: Command, usage: string, description: string, example: string): Command {
  return parent
    .command(usage)
    .description(description)
    .option('--project <id>', 'the project (default: STILLHERE_PROJECT, or else "default")')
    .option('--json', 'print JSON')
    .addHelpText('after', `\nExample:\n  stillhere ${example}`);
}

/** The client is imported only when needed, so that `--help` and local commands start quickly. */
export async function connect({ project }: ApiOptions): Promise<ApiClient> {
  const { ApiClient } = await import('./api-client.js');
  return new ApiClient(process.env, project ?? settingText(process.env, 'STILLHERE_PROJECT') ?? 'default');
}

/** Adds `rm <name>` to the command for channels or pools. */
export function addRemoveCommand(
  parent: Command,
  noun: 'channel' | 'pool',
  description: string,
  example: string,
): void {
  apiCommand(parent, 'rm <name>', description, `${noun}s rm ${example}`).action(
    async (name: string, options: ApiOptions) => {
      const api = await connect(options);
      const { id } = await api.find(`/projects/{project}/${noun}s`, noun, name);
      await api.call('DELETE', `/projects/{project}/${noun}s/{id}`, { id });
      show(options, { id, removed: true }, `Removed ${name}.`);
    },
  );
}
