// Calls to verbot. The token is kept in sessionStorage, which belongs to this tab and this port alone.

let token = sessionStorage.getItem('token');

export async function call(name, body = {}, signal = undefined) {
  const response = await fetch(`/api/${name}`, {
    method: 'POST', credentials: 'omit', signal, body: JSON.stringify(body),
    headers: { Authorization: `Bearer ${token}`, 'Content-Type': 'application/json' },
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

export async function signIn() {
  token = new URLSearchParams(location.hash.slice(1)).get('token') ?? token;
  history.replaceState(null, '', '/');
  const session = await call('session');
  sessionStorage.setItem('token', (token = session.token));
  return session;
}
