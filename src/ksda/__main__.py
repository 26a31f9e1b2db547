"""The `ksda` command as a process of its own."""

import atexit
import gc


def main() -> None:
    # Imports make many objects that live to the end. Python would search them all for garbage
    # several times, and again as it exits. Young garbage is still collected as often as usual.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    from ksda.app import command_line

    # Click would expand a * on Windows, where the shell does not. But --missing "*" means a star.
    command_line(prog_name="ksda", windows_expand_args=False)


if __name__ == "__main__":
    main()
