"""An editor's side of the protocol, on pytest-lsp's client."""

import asyncio
import re
import sys

from lsprotocol import types
from pygls.protocol import default_converter
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features
from scratch import environment

PATIENCE = 60
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


async def until(condition):
    for _ in range(PATIENCE * 100):
        if condition():
            return
        await asyncio.sleep(0.01)
    raise TimeoutError


class Editor:
    """Files are named from `root`, or by a URI."""

    def __init__(self, root):
        self.root = root
        self.texts, self.versions = {}, {}
        self.published, self.registered, self.refreshes = [], [], []

    def _client(self):
        client = LanguageClient(converter_factory=default_converter)
        features = {
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: lambda p: self.published.append(p),
            types.CLIENT_REGISTER_CAPABILITY: lambda p: self.registered.extend(p.registrations),
            types.WORKSPACE_INLAY_HINT_REFRESH: lambda p: self.refreshes.append(p),
        }
        register_lsp_features(client, DEFAULT_CLIENT_FEATURES | features)
        return client

    async def start(
        self, folders, like="neovim@v0.11", encoding="utf-16", options=None, takes_actions=True
    ):
        command = [sys.executable, "-m", "precision_lint", "server"]
        self.client = await ClientServerConfig(command, self._client, environment()).start()
        self.process = self.client._server
        capabilities = client_capabilities(like) if like else types.ClientCapabilities()
        if like is None and takes_actions:
            actions = client_capabilities("neovim@v0.11").text_document.code_action
            capabilities.text_document = types.TextDocumentClientCapabilities(code_action=actions)
        if capabilities.general and capabilities.general.position_encodings:
            capabilities.general.position_encodings = [encoding]
        params = types.InitializeParams(
            capabilities,
            initialization_options=options,
            workspace_folders=[types.WorkspaceFolder(f.as_uri(), f.name) for f in folders],
        )
        self.offers = (await self.client.initialize_session(params)).capabilities
        assert self.offers.position_encoding == encoding
        self.codec, self.unit = CODECS[encoding]

    def uri(self, name):
        return name if ":" in name else (self.root / name).as_uri()

    def document(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def text(self, name):
        return self.texts[name] if name in self.texts else (self.root / name).read_bytes().decode()

    def open(self, name, text=None, language="python"):
        self.texts[name], self.versions[name] = self.text(name) if text is None else text, 1
        item = types.TextDocumentItem(self.uri(name), language, 1, self.texts[name])
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, name, text):
        self.texts[name] = text
        self.versions[name] += 1
        document = types.VersionedTextDocumentIdentifier(self.versions[name], self.uri(name))
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def close(self, name):
        del self.texts[name], self.versions[name]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.document(name)))

    def configure(self, settings, folder=None):
        scope = folder and self.uri(folder)
        self.client.set_configuration(settings, section="precision-lint", scope_uri=scope)
        self.client.workspace_did_change_configuration(types.DidChangeConfigurationParams(None))

    def latest(self, name):
        ours = [each for each in self.published if each.uri == self.uri(name)]
        is_current = ours and ours[-1].version == self.versions.get(name)
        return list(ours[-1].diagnostics) if is_current else None

    async def diagnostics(self, name):
        await until(lambda: self.latest(name) is not None)
        return self.latest(name)

    async def shows(self, name, *codes):
        """Wait until the file's present version has exactly these findings."""

        def shown():
            return None if (found := self.latest(name)) is None else [d.code for d in found]

        try:
            await until(lambda: shown() == list(codes))
        except TimeoutError:
            raise AssertionError(f"{name} shows {shown()}; {self.client.messages}") from None
        return self.latest(name)

    def position(self, name, marked):
        """Where the `|` is in a piece of the file."""
        before = self.text(name)[: self.text(name).index(marked.replace("|", ""))]
        lines = re.split(r"\r\n|\r|\n", before + marked.partition("|")[0])
        return types.Position(len(lines) - 1, len(lines[-1].encode(self.codec)) // self.unit)

    def offset(self, name, position):
        text = self.text(name)
        start = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", text))][position.line]
        head = text[start:].encode(self.codec)[: position.character * self.unit]
        return start + len(head.decode(self.codec))

    def within(self, name, span):
        return self.text(name)[self.offset(name, span.start) : self.offset(name, span.end)]

    async def actions(self, name, marked="|", **context):
        at = self.position(name, marked)
        params = types.CodeActionParams(
            self.document(name), types.Range(at, at), types.CodeActionContext([], **context)
        )
        return list(await self.client.text_document_code_action_async(params))

    def apply(self, action):
        """Files that are not open are written to disk."""
        edits = dict(action.edit.changes or {})
        for change in action.edit.document_changes or ():
            edits[change.text_document.uri] = change.edits
            name = change.text_document.uri.removeprefix(self.root.as_uri() + "/")
            assert change.text_document.version == self.versions.get(name)
        for uri, each in edits.items():
            name = uri.removeprefix(self.root.as_uri() + "/")
            text = self.text(name)
            for edit in reversed(each):
                start, end = (self.offset(name, at) for at in (edit.range.start, edit.range.end))
                text = text[:start] + edit.new_text + text[end:]
            if name in self.texts:
                self.type(name, text)
            else:
                (self.root / name).write_bytes(text.encode())

    async def hover(self, name, marked):
        params = types.HoverParams(self.document(name), self.position(name, marked))
        return await self.client.text_document_hover_async(params)

    async def said(self, name, marked):
        """The lines of a hover, without their fence."""
        found = await self.hover(name, marked)
        return found and found.contents.value.split("\n")[1:-1]

    async def hinted(self, name, rows=range(10_000)):
        """The lines that have a hint, as the editor draws them."""
        span = types.Range(types.Position(rows.start, 0), types.Position(rows.stop, 0))
        params = types.InlayHintParams(self.document(name), span)
        text = self.text(name)
        for hint in reversed(await self.client.text_document_inlay_hint_async(params)):
            at = self.offset(name, hint.position)
            text = f"{text[:at]}«{hint.label}»{text[at:]}"
        return [line.strip() for line in text.split("\n") if "«" in line]
