FROM python:3.13-slim AS build
ARG EXTRAS=cluster
COPY . /source
RUN python -m venv /opt/flowmill \
 && /opt/flowmill/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[$EXTRAS]"

FROM python:3.13-slim
# git installs templates from a URL.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home --home-dir /var/lib/flowmill flowmill
COPY --from=build /opt/flowmill /opt/flowmill
ENV PATH=/opt/flowmill/bin:$PATH FLOWMILL_HOME=/var/lib/flowmill/home
USER 10001
WORKDIR /project
VOLUME /var/lib/flowmill
EXPOSE 8080
ENTRYPOINT ["flowmill"]
CMD ["serve", "--host", "0.0.0.0"]
