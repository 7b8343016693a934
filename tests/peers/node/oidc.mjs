// An OpenID Connect provider on loopback, at the port that is its argument. Anybody can sign in under any name,
// whose first word is their role.
import Provider from 'oidc-provider';

const port = Number(process.argv[2]);
const scopes = ['refunds:propose', 'reports:read'];
const machine = (id) => ({
  client_id: id,
  client_secret: 'test',
  grant_types: ['client_credentials'],
  redirect_uris: [],
  response_types: [],
});

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    ...['agent-1', 'agent-2', 'stale-agent'].map(machine),
    {
      client_id: 'assistant',
      application_type: 'native',
      token_endpoint_auth_method: 'none',
      redirect_uris: ['http://127.0.0.1/callback'],
    },
    {
      client_id: 'console',
      client_secret: 'test',
      // Such a client may come back to any port.
      application_type: 'native',
      redirect_uris: ['http://127.0.0.1/ops/console/callback'],
    },
  ],
  claims: { openid: ['sub'], profile: ['roles'] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, roles: [sub.split('-')[0]] }) }),
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: scopes.join(' '), accessTokenFormat: 'jwt' }),
    },
  },
  formats: {
    customizers: {
      // So that no test has to wait for a token to expire.
      jwt(_, token, { payload }) {
        if (token.clientId === 'stale-agent') payload.exp = payload.iat - 60;
      },
    },
  },
});
provider.listen(port, '127.0.0.1');
