import { createFinalURL, createQuerySerializer, defaultPathSerializer } from 'openapi-fetch';

/** The `Input` of any route. Its other properties are the parameters of the path. */
export interface AnyInput {
  query?: Record<string, unknown>;
  body?: unknown;
}

/** A route's URL relative to the server's, with its parameters percent-encoded. */
export function apiPath(route: string, { query, body: _body, ...path }: AnyInput): string {
  const serializers = { querySerializer: createQuerySerializer(), pathSerializer: defaultPathSerializer };
  return createFinalURL(route, { baseUrl: 'api/v1', params: { path, query }, ...serializers });
}
