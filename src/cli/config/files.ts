import { Refusal } from '../../support/errors.js';
import type { Environment } from '../environment.js';
import { showProgress } from '../output.js';
import { readConfigFile } from './file.js';
import type { ConfigFile } from './yaml.js';

/** Where one file's entries are in a section of the whole. */
interface Share {
  file: ConfigFile;
  section: string;
  first: number;
}

/** Several files as one configuration, so that `--prune` spares what any of them lists. */
export class ConfigFiles {
  readonly #files: ConfigFile[];
  readonly #shares: Share[] = [];

  constructor(files: ConfigFile[]) {
    this.#files = files;
  }

  /** Gives the content once, with the lists of each section joined. */
  takeContent(): Record<string, unknown> {
    const whole = new Map<string, unknown>();
    for (const file of this.#files) {
      for (const [section, entries] of Object.entries(file.takeContent())) {
        const earlier = whole.get(section) ?? [];
        // A section that is no list is sent alone, for the server to refuse.
        if (whole.has(section) && !Array.isArray(whole.get(section))) continue;
        const isJoined = Array.isArray(earlier) && Array.isArray(entries);
        this.#shares.push({ file, section, first: isJoined ? earlier.length : 0 });
        whole.set(section, isJoined ? earlier.concat(entries) : entries);
      }
    }
    return Object.fromEntries(whole);
  }

  /** Puts the file and line before what the server says of an entry, and counts entries as their own files do. */
  withLine(remark: string): string {
    const [place = '', section, index] = /^([^.[:]+)(?:\[(\d+)\])?/.exec(remark) ?? [];
    const share = this.#shareOf(section, index);
    if (!share) return remark;
    const rest = remark
      .slice(place.length)
      .replace(/(?<=listed, as )(\w+)\[(\d+)\]/, (whole, _section, at: string) => {
        const other = this.#shareOf(section, at);
        return other
          ? `${section}[${Number(at) - other.first}]${other.file === share.file ? '' : ` of ${other.file.name}`}`
          : whole;
      });
    return share.file.withLine(`${section}${index ? `[${Number(index) - share.first}]` : ''}${rest}`);
  }

  withLines(error: unknown): unknown {
    if (!(error instanceof Refusal) || error.kind !== 'invalid') return error;
    return new Refusal(
      'invalid',
      error.message.replaceAll(/^.+$/gm, (fault) => this.withLine(fault)),
    );
  }

  #shareOf(section: string | undefined, index: string | undefined): Share | undefined {
    return this.#shares.findLast(
      (share) => share.section === section && share.first <= Number(index ?? Infinity),
    );
  }
}

export async function readConfigFiles(paths: string[], env: Environment): Promise<ConfigFiles> {
  const files: ConfigFile[] = [];
  for (const path of new Set(paths)) {
    showProgress(`Reading ${path}`);
    files.push(await readConfigFile(path, env).finally(() => showProgress('')));
  }
  return new ConfigFiles(files);
}
