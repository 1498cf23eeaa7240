def write_study_report(result, folder):
    pass
