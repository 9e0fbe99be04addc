# Serves an exported model without torch. From the checkout's root (see docs/deploy.md):
#
#   docker build -f examples/Dockerfile --build-context model=RUN/model -t my-model .
#   docker run --rm -p 127.0.0.1:8000:8000 my-model
FROM python:3.12-slim

COPY --from=model requirements.txt /tmp/requirements.txt
RUN pip install --no-cache-dir -r /tmp/requirements.txt fastapi-offline uvicorn

COPY pyproject.toml LICENSE /tmp/source/
COPY pgn_fairseq /tmp/source/pgn_fairseq
RUN pip install --no-cache-dir --no-deps /tmp/source

COPY --from=model --chown=nobody . /model
USER nobody
EXPOSE 8000
ENTRYPOINT ["pgn"]
CMD ["serve", "/model", "--host", "0.0.0.0", "--allow-host", "localhost", "--allow-host", "127.0.0.1"]
