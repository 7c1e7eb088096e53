// An OpenID provider on loopback: node provider.mjs [CLIENTS_AS_JSON [ACCESS_TOKEN_SECONDS [DIRECTORY]]]
//
// It prints its issuer, and then the grant type of each token that it hands out. Access tokens are JWTs
// whose audience is the requested resource. There is no form: whoever the cookie `user` names (or else
// alice) is signed in and agrees to everything.
//
// DIRECTORY is a JSON file of each person's groups, read at each request. With it this is a company's provider:
// nobody else has an account, and registration is off.

import { generateKeyPairSync, verify } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Provider, { errors } from "oidc-provider";

const [clients = "[]", lifetime = "3600", directory] = process.argv.slice(2);
const SCOPES = ["accounts.read", "accounts.write"];
const ROLES = { dana: ["console.read", "accounts.approve"] };
const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const resourceServer = (audience) => ({ audience, scope: SCOPES.join(" "), accessTokenFormat: "jwt" });

const provider = new Provider(issuer, {
  clients: JSON.parse(clients),
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  scopes: ["openid", "offline_access", ...SCOPES],
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    registration: { enabled: !directory },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, resource) => resourceServer(resource),
    },
  },
  ttl: { AccessToken: Number(lifetime), ClientCredentials: Number(lifetime) },
  claims: { openid: ["sub", "tenant", "roles"], email: ["email"], groups: ["groups"] },
  findAccount,
  extraTokenClaims: () => ({ tenant: "retail" }),
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  // A refresh token that is used twice then revokes the whole grant.
  rotateRefreshToken: true,
});
provider.on("grant.success", (ctx) => console.log(ctx.oidc.params.grant_type));
provider.on("grant.error", (_, error) =>
  console.log(`refused: ${error.error_detail ?? error.error_description}`),
);

// The package has no token exchange of its own, only this hook for adding a grant.
provider.registerGrantType(EXCHANGE, exchange, ["subject_token", "subject_token_type", "resource", "scope"]);

function findAccount(_, accountId) {
  const groups = directory ? JSON.parse(readFileSync(directory))[accountId] : [];
  const claims = { sub: accountId, tenant: "retail", roles: ROLES[accountId], groups };
  return groups && { accountId, claims: () => ({ ...claims, email: `${accountId}@example.com` }) };
}

async function exchange(ctx) {
  const { params, client } = ctx.oidc;
  const [header, claims, signature] = params.subject_token.split(".");
  if (!verify("sha256", Buffer.from(`${header}.${claims}`), publicKey, Buffer.from(signature, "base64url"))) {
    throw new errors.InvalidGrant("the subject token is not ours");
  }
  const token = new provider.AccessToken({
    client,
    accountId: JSON.parse(Buffer.from(claims, "base64url")).sub,
    scope: params.scope,
    resourceServer: new provider.ResourceServer(params.resource, resourceServer(params.resource)),
  });
  ctx.body = {
    access_token: await token.save(),
    issued_token_type: params.subject_token_type,
    token_type: "Bearer",
    expires_in: token.expiration,
  };
}

async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = /(?:^|; )user=([^;]+)/.exec(request.headers.cookie)?.[1] ?? "alice";
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "");
  for (const resource of [params.resource ?? []].flat()) {
    grant.addResourceScope(resource, params.scope ?? "");
  }
  const outcome = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, outcome);
}

const serve = provider.callback();
server.on("request", (request, response) =>
  request.url.startsWith("/interaction/") ? signIn(request, response) : serve(request, response),
);
console.log(issuer);
