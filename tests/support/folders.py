"""Small definitions, and folders made of them."""

from textwrap import dedent


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def workflow(name, answer=1, task="type: expression"):
    return dedent(f"""\
        workflow:
          name: {name}
          title: A workflow
          outputs:
            answer: $.get('answer')
            workflow-status: "'executed'"
          tasks:
            - name: step
              {task}
              outputs:
                answer: {answer}
        """)


def connector(name, filename, filetype="pyscript"):
    return f"connector:\n  name: {name}\n  filetype: {filetype}\n  filename: {filename}\n"


def manifest(*paths):
    return "datasets:\n" + "".join(f"  - type: workflow\n    path: {path}\n" for path in paths)


def index(*filenames):
    """A list of documents, each named after its file."""
    return "documents:\n" + "".join(f"  - name: {name}\n    filename: {name}\n" for name in filenames)


def places(problems):
    """Each problem's code, file name and line."""
    return [(problem.code, problem.at.file.rpartition("/")[2], problem.at.line) for problem in problems]
