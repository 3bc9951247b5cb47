FROM node:22-slim AS editor
WORKDIR /source/webui
COPY webui/package.json webui/package-lock.json webui/.npmrc ./
RUN npm ci --no-audit --no-fund
COPY webui/editor editor
RUN npm run build

FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml setup.cfg setup.py MANIFEST.in README.md ./
COPY pyspider_like pyspider_like
COPY webui webui
# setup.py finds no npm in this stage, and packages the bundle that is already there.
COPY --from=editor /source/webui/static/editor.bundle.js webui/static/
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir '.[postgresql,mysql]'

FROM python:3.11-slim
COPY --from=build /opt/venv /opt/venv
RUN useradd --uid 10001 --no-create-home --home-dir /crawl crawl && install -d -o crawl -g crawl /crawl /crawl/data
# A container's loopback cannot be published. The web UI always asks for a login.
ENV PATH=/opt/venv/bin:$PATH PYSPIDER_LIKE_WEBUI_HOST=0.0.0.0
USER 10001
WORKDIR /crawl
EXPOSE 5000
ENTRYPOINT ["pyspider-like"]
CMD ["all"]
