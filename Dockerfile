FROM node:26-bookworm AS build
WORKDIR /app
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:26-bookworm-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/stillhere \
  && install -d -o node -g node -m 700 /data
# The image's own user `node`, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
ENV STILLHERE_HOST=0.0.0.0 STILLHERE_DATA_DIR=/data
VOLUME /data
EXPOSE 7477
HEALTHCHECK --interval=10s CMD ["node", "-e", "fetch('http://127.0.0.1:' + (Number(process.env.STILLHERE_PORT) || 7477) + '/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["stillhere"]
CMD ["serve"]
