import type { Server as HttpServer, IncomingMessage } from 'node:http';
import swagger from '@fastify/swagger';
import Fastify from 'fastify';
import { jsonSchemaTransform, serializerCompiler, type ZodTypeProvider } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { Refusal } from '../support/errors.js';
import { describeIssues } from '../support/fields.js';
import { ONE_OBJECT } from '../support/json-limits.js';
import type { Log } from '../support/log.js';
import { VERSION } from '../support/version.js';
import type { Api, Services } from './api.js';
import { authorOf } from './api.js';
import { requireAuthentication, type Tokens } from './authentication.js';
import { serveDashboard } from './dashboard.js';
import { discardRest } from './discard.js';
import { acceptJsonOnly, parseJson } from './json-body.js';
import { pingPaths } from './pings.js';
import { Problem, problem, problemFor, sendProblem } from './problems.js';
import { credentialRoutes } from './routes/access/credentials.js';
import { memberRoutes } from './routes/access/members.js';
import { projectRoutes } from './routes/access/projects.js';
import { sessionRoutes } from './routes/access/session.js';
import { userRoutes } from './routes/access/users.js';
import { agentRoutes } from './routes/fleet/agents.js';
import { overviewRoutes } from './routes/fleet/overview.js';
import { poolRoutes } from './routes/fleet/pools.js';
import { bellRoutes } from './routes/paging/bell.js';
import { channelRoutes } from './routes/paging/channels.js';
import { historyRoutes } from './routes/paging/history.js';
import { incidentRoutes } from './routes/paging/incidents.js';
import { ruleRoutes } from './routes/paging/rules.js';
import { silenceRoutes } from './routes/paging/silences.js';
import { auditRoutes } from './routes/system/audit.js';
import { configRoutes } from './routes/system/config.js';
import { healthRoutes, metricsRoute } from './routes/system/health.js';
import { systemRoutes } from './routes/system/system.js';

export interface AppOptions extends Omit<Services, 'audited'>, Tokens {
  http: HttpServer;
  trustedProxies: string[];
  log: Log;
  /** The request's URL without the public URL's sub-path. */
  localUrl: (request: IncomingMessage) => string;
}

const GUARDED_ROUTES = [
  sessionRoutes,
  userRoutes,
  memberRoutes,
  overviewRoutes,
  systemRoutes,
  projectRoutes,
  agentRoutes,
  credentialRoutes,
  channelRoutes,
  historyRoutes,
  incidentRoutes,
  bellRoutes,
  poolRoutes,
  silenceRoutes,
  ruleRoutes,
  configRoutes,
  auditRoutes,
  metricsRoute,
];

async function documentRoutes(api: Api, options: AppOptions): Promise<void> {
  const problems = {
    description: 'A problem.',
    content: { 'application/problem+json': { schema: Problem } },
  };
  await api.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Stillhere', version: VERSION },
      components: { securitySchemes: { bearer: { type: 'http', scheme: 'bearer' } } },
      security: [{ bearer: [] }],
      paths: pingPaths(),
    },
    transform: (route) =>
      jsonSchemaTransform({
        ...route,
        schema: { ...route.schema, response: Object.assign({ default: problems }, route.schema.response) },
      }),
  });
  api.get('/api/v1/openapi.json', { schema: { summary: 'This document', security: [] } }, () => ({
    ...api.swagger(),
    servers: [{ url: options.publicUrl() }],
  }));
}

export async function buildApp(options: AppOptions): Promise<Api> {
  const { db, audit, log } = options;
  const { engine } = db;
  const services: Services = {
    ...options,
    audited: (request, project, work) => audit.commit(db, authorOf(request, project), work),
  };
  // Fastify's logger stays off: it would write each URL, and a ping's URL is its credential.
  const api = Fastify({
    bodyLimit: ONE_OBJECT.bytes,
    // Requests reach the routes through the listener, which may hold them first.
    serverFactory: () => options.http,
    return503OnClosing: false,
    // The listener answers what cannot be parsed.
    clientErrorHandler: () => {},
    trustProxy: options.trustedProxies.length > 0 && options.trustedProxies,
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 2400 },
    rewriteUrl: (request) => options.localUrl(request),
    frameworkErrors: (error, _request, reply) => void sendProblem(reply, problemFor(error, engine)),
  }).withTypeProvider<ZodTypeProvider>();

  api.setSerializerCompiler(serializerCompiler);
  api.setValidatorCompiler<z.ZodType>(({ schema, httpPart = 'request' }) => {
    // A misspelt filter would otherwise be dropped, and the answer taken for a filtered one.
    const strict = httpPart === 'querystring' && schema instanceof z.ZodObject ? schema.strict() : schema;
    return (data) => {
      const parsed = strict.safeParse(data ?? {});
      return parsed.success
        ? { value: parsed.data }
        : { error: new Refusal('invalid', describeIssues(parsed.error, httpPart)) };
    };
  });
  api.setErrorHandler(async (err, request, reply) => {
    const answer = problemFor(err, engine);
    if (answer.status === 500) log.error({ err, route: request.routeOptions.url }, 'A request failed');
    if (answer.status === 413) await discardRest(request.raw);
    return sendProblem(reply, answer);
  });
  api.setNotFoundHandler((_request, reply) =>
    sendProblem(reply, problem(404, 'There is no such route. /api/v1/openapi.json lists them.')),
  );
  acceptJsonOnly(api, (request, body) => parseJson(request, body, ONE_OBJECT));

  await documentRoutes(api, options);
  healthRoutes(api, options);
  await api.register((scope: Api) => serveDashboard(scope, options));
  await api.register(async (scope: Api) => {
    requireAuthentication(scope, db, options);
    for (const addRoutes of GUARDED_ROUTES) addRoutes(scope, services);
  });
  await api.ready();
  return api;
}
