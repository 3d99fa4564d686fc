"""What a failed response means: try again, give up on this call, or stop the run."""

import json
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from caldrift.errors import CaldriftError, CallFailed

LONGEST_WAIT = 900  # A server that asks for more seconds than this has run out of quota.
# Not "quota" or "billing" alone: Gemini's per-minute limit mentions both.
_EXHAUSTED = re.compile(
    r"insufficient_quota|Request too large|PerDay|per[- ]day|\((?:TPD|RPD)\)|limit: 0\b|blocked_api_access"
    r"|credit balance|usage limits|enforced_spend_limit_reached"
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|invalid_api_key|authentication_error")


class Transient(CallFailed):
    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message, status)
        self.wait = wait


def error_in(body: Any) -> Any:
    """The error that a body reports, which may come with HTTP 200 and beside partial text."""
    if not isinstance(body, dict):
        return None
    choices = body.get("choices")
    choice = choices[0] if choices and isinstance(choices, list) and isinstance(choices[0], dict) else {}
    broke_off = choice.get("finish_reason") in ("error", "abort") and {"message": "the generation broke off"}
    return body.get("error") or choice.get("error") or broke_off


def _requested_wait(response: httpx.Response, text: str) -> float | None:
    headers = response.headers
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    delay = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', text or response.text)
    return float(delay[1]) if delay else None


def classify(response: httpx.Response, error: Any, text: str) -> CaldriftError:
    """`text` is the response's body with the key taken out."""
    details: dict[str, Any] = error if isinstance(error, dict) else {"message": error or text}
    status, code = response.status_code, str(details.get("code"))
    if response.is_success:
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 500
    message = f"HTTP {status}: " + " ".join(str(details.get("message") or json.dumps(details)).split())[:300]
    wait = _requested_wait(response, text)
    if status == 403 and re.search("moderation|flagged|content_policy|logprobs", text):
        return CallFailed(message, status)
    if status == 404 and re.search("No endpoints found that (can handle|support)", text):  # OpenRouter, of a setting.
        return CallFailed(message, status)
    if status == 402 and wait is not None and wait <= LONGEST_WAIT:  # Credit is held by calls in flight.
        return Transient(message, status, wait)
    if status in (401, 403) or _BAD_KEY.search(text):
        return CaldriftError(f"the key was refused ({message})")
    if status == 402 or _EXHAUSTED.search(text) or (wait or 0) > LONGEST_WAIT:
        return CaldriftError(f"the quota is exhausted ({message})")
    if status == 404 or response.is_redirect:
        return CaldriftError(f"no such model or address ({message})")
    advice = response.headers.get("x-should-retry") or str((details.get("availability") or {}).get("retryable")).lower()
    if advice == "true" or (advice != "false" and (status in (408, 409, 425, 429, 498) or status >= 500)):
        return Transient(message, status, wait)
    return CallFailed(message, status)
