import { z } from 'zod';
import { type Applied, applyConfig } from '../../../config/apply.js';
import { Change } from '../../../config/kind.js';
import { MAX_CONFIG_BYTES, TOO_LARGE } from '../../../config/limits.js';
import { exportConfig } from '../../../config/sections.js';
import { AddressCheck, type AddressCheckOptions } from '../../../delivery/net/address-check.js';
import { yieldToIo } from '../../../support/async/clock.js';
import { chunks } from '../../../support/collections.js';
import { codeOf, Refusal } from '../../../support/errors.js';
import type { Uses } from '../../api.js';
import { type Api, authorOf, IN_PROJECT, ProjectParams } from '../../api.js';
import { acceptJsonOnly, parseJson, sendJson } from '../../json-body.js';
import { Turns } from '../../turns.js';
import { ShownOnce, shownOnce } from '../fleet/agents.js';

const FILE_LIMITS = { bytes: MAX_CONFIG_BYTES, values: Infinity };
const MAX_WAITING_BYTES = 4 * MAX_CONFIG_BYTES;
const CHANGES_PER_PIECE = 500;

const ApplyQuery = z.object({
  dryRun: z.stringbool().default(false).describe('Only say what would change.'),
  prune: z.stringbool().default(false).describe("Remove what the file's sections do not list."),
});

const ApplyResult = z.object({
  dryRun: z.boolean(),
  warnings: z.array(z.string()).describe('What the file has that has no effect.'),
  changes: z.array(Change.extend({ ...ShownOnce.partial().shape, secret: z.string().optional() })),
});
type ApplyResult = z.output<typeof ApplyResult>;

/** The handler gets the bytes, and parses them only when its turn has come. */
const UnparsedFile = z.unknown().meta({
  type: 'object',
  additionalProperties: {},
  description: 'The file as JSON. `stillhere apply --schema` describes it.',
});

type ConfigServices = Uses<'db' | 'audit' | 'keyring' | 'publicUrl'> & AddressCheckOptions;

/** An `ApplyResult` as JSON. That of a large file is several times the file's size, so it is made a piece at a time. */
async function resultOf(
  dryRun: boolean,
  { changes, secrets, warnings }: Applied,
  publicUrl: string,
): Promise<Buffer[]> {
  function shown(change: Change): ApplyResult['changes'][number] {
    const { action, kind, name, fields } = change;
    const secret = secrets.get(change);
    return {
      action,
      kind,
      name,
      fields,
      ...(secret && kind === 'agent' ? shownOnce(publicUrl, secret) : { secret }),
    };
  }
  const pieces: Buffer[] = [];
  for (const some of chunks(changes, CHANGES_PER_PIECE)) {
    const items = JSON.stringify(some.map(shown)).slice(1, -1);
    pieces.push(Buffer.from(pieces.length > 0 ? `,${items}` : items));
    await yieldToIo();
  }
  return [
    Buffer.from(`{"dryRun":${dryRun},"warnings":${JSON.stringify(warnings)},"changes":[`),
    ...pieces,
    Buffer.from(']}'),
  ];
}

export function configRoutes(api: Api, services: ConfigServices): void {
  void api.register(async (scope: Api) => addRoutes(scope, services));
}

function addRoutes(api: Api, services: ConfigServices): void {
  const { db, audit, keyring, publicUrl } = services;
  const turns = new Turns(MAX_WAITING_BYTES);
  acceptJsonOnly(api, async (_request, bytes) => bytes);

  api.post(
    `${IN_PROJECT}/config`,
    {
      bodyLimit: MAX_CONFIG_BYTES,
      errorHandler(error) {
        throw codeOf(error) === 'FST_ERR_CTP_BODY_TOO_LARGE'
          ? new Refusal('too_large', `body: ${TOO_LARGE}`)
          : error;
      },
      schema: {
        summary: 'Apply a configuration file',
        params: ProjectParams,
        querystring: ApplyQuery,
        body: UnparsedFile,
        response: { 200: ApplyResult },
      },
    },
    async (request, reply) => {
      const { params, query, body } = request;
      const bytes = Buffer.isBuffer(body) ? body : Buffer.alloc(0);
      const readFile = async (): Promise<unknown> => (await parseJson(request, bytes, FILE_LIMITS)) ?? {};
      const application = {
        ...authorOf(request, params.project),
        ...query,
        readFile,
        addresses: new AddressCheck(services),
      };
      const result = await turns.take(bytes.length, async () =>
        resultOf(query.dryRun, await applyConfig({ db, keyring, audit }, application), publicUrl()),
      );
      return sendJson(reply, result);
    },
  );

  api.get(
    `${IN_PROJECT}/config`,
    {
      config: { access: 'admin' },
      schema: {
        summary: 'Export the configuration, without its secrets',
        params: ProjectParams,
        response: { 200: z.record(z.string(), z.array(z.unknown())) },
      },
    },
    ({ params }) => turns.take(0, () => exportConfig(db, keyring, params.project)),
  );
}
